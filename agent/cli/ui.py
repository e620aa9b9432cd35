import click

commands = click.Group()
