"""The program that runs inside a sandbox. Standard library only, Python 3.8 and later.

The host sends these modules down the stream at every start, so no image has to hold them. They import each other
by relative name, because in the sandbox the package is called `guest`.
"""
