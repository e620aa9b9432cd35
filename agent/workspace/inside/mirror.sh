# The harness's own git dir in the sandbox, and the model's .git, which borrows its objects.
# The caller names a function. It sets STORE (objects, for every folder), GIT_DIR (one folder's index), NOTES (what
# else is known about that folder) and GIT_WORK_TREE.
# Starting a program is most of what these functions cost, so they look first whether they need to.

unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_COMMON_DIR GIT_NAMESPACE
unset GIT_CONFIG GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS
cd "$GIT_WORK_TREE" 2>/dev/null || { mkdir -p "$GIT_WORK_TREE" && cd "$GIT_WORK_TREE"; } || exit

own_git() { git -c core.excludesFile="$NOTES/excludes" "$@"; }
models_git() { git --git-dir=.git -c core.hooksPath=/dev/null -c core.fsmonitor= "$@"; }

# Makes or mends the store, and prints the commits that it was given. History that is cut elsewhere is of no use.
prepare() { # config, shallow commits, junk patterns, sparse patterns, relay program
    [ ! -d "$STORE" ] || [ "$(cat "$STORE/shallow" 2>/dev/null)" = "$2" ] || discard
    mkdir -p "$STORE/objects/pack" "$STORE/refs" "$GIT_DIR/info" "$NOTES" || exit
    [ ! -e "$GIT_DIR/index.lock" ] || rm -f "$GIT_DIR/index.lock"
    printf %s "$1" >"$STORE/config"
    echo "ref: refs/heads/none" >"$STORE/HEAD" # Without it, each fetch of the model's would print a fatal error.
    [ -z "$2" ] || echo "$2" >"$STORE/shallow"
    printf %s "$3" >"$NOTES/junk"
    printf %s "$4" >"$GIT_DIR/info/sparse-checkout"
    printf %s "$5" >"$NOTES/relay.py"
    echo "$STORE" >"$GIT_DIR/commondir"
    [ -s "$GIT_DIR/HEAD" ] || echo "ref: refs/heads/none" >"$GIT_DIR/HEAD"
    { printf %s "$3" && [ ! -s "$NOTES/installed-patterns" ] || cat "$NOTES/installed-patterns"; } >"$NOTES/excludes"
    [ ! -s "$STORE/commits" ] || tail -n 200 "$STORE/commits"
}

discard() { rm -rf "$STORE"; }

take_pack() { # commit
    git index-pack --stdin 2>&1 >/dev/null && echo "$1" >>"$STORE/commits" && echo stored
}

take_indexed_pack() { # commit, path
    cat 2>&1 >"$2" && echo "$1" >>"$STORE/commits" && echo stored
}

commit_index() { # options; the message comes on stdin
    tree=$(git write-tree) && git commit-tree "$tree" "$@"
}

give_pack() { # commit, its parents
    commit=$1 && shift
    { echo "$commit" && printf '^%s\n' "$@"; } | git pack-objects --revs --quiet --stdout --window=0 &&
        echo "$commit" >>"$STORE/commits"
}

# Prints the records of `git status`, and then: h the model's HEAD and what it is merging, s a submodule with files
# in it, i something installed.
survey() { # commit, submodules
    echo "$1" >"$GIT_DIR/HEAD" && shift || exit
    own_git status --porcelain=2 -z --no-renames --untracked-files=all --ignored=matching --ignore-submodules=dirty ||
        exit
    printf 'h '
    models_head 2>/dev/null
    [ ! -f .git/MERGE_HEAD ] || cat .git/MERGE_HEAD
    printf '\0'
    for submodule; do [ -z "$(ls -A "./$submodule" 2>/dev/null)" ] || printf 's %s\0' "$submodule"; done
    [ ! -s "$NOTES/installed" ] || cat "$NOTES/installed"
}

models_head() {
    if read -r _ ref <.git/HEAD && read -r id symbolic <".git/$ref" && [ -z "$symbolic" ]; then echo "$id"; else
        models_git rev-parse --quiet --verify HEAD
    fi
}

mark_installed() { # patterns; the records come on stdin
    cat >>"$NOTES/installed" && printf %s "$1" | tee -a "$NOTES/installed-patterns" >>"$NOTES/excludes"
}

# Files that are right already keep their times, so that nothing is rebuilt for nothing.
check_out() { # commit for HEAD, commit for the files, branch, baseline, config, submodules
    [ "$1" = "$2" ] || git cat-file -e "$1" || exit
    was_empty=
    if [ ! -f "$GIT_DIR/index" ]; then
        if [ -z "$(ls -A)" ]; then was_empty=1; else own_git read-tree "$2" || exit; fi
    fi
    [ -n "$was_empty" ] || own_git update-index -q --refresh >/dev/null
    own_git read-tree --reset -u "$2" || exit
    move_head "$@" 2>/dev/null || { start_models_repo "$@" && move_head "$@"; } || exit
    files=$2 && shift 5
    if [ -n "$was_empty" ]; then echo "$files" >"$GIT_DIR/HEAD"; else survey "$files" "$@"; fi
}

move_head() {
    read -r owner <.git/longleash && [ "$owner" = "$3" ] && [ ! -L .git ] || return
    rm -rf .git/MERGE_* .git/CHERRY_PICK_HEAD .git/REVERT_HEAD .git/rebase-merge .git/rebase-apply .git/sequencer \
        .git/*.lock .git/index ".git/refs/heads/$3.lock"
    echo "ref: refs/heads/$3" >.git/HEAD && cp -p "$GIT_DIR/index" .git/index || return
    [ "$1" = "$2" ] || models_git read-tree --reset "$1" || return
    models_git update-ref HEAD "$1"
}

# Whatever .git an image brought goes: it may hold other history and remotes.
start_models_repo() {
    if [ -e .git ] || [ -L .git ]; then rm -rf .git; fi
    mkdir -p .git/objects/info .git/objects/pack .git/refs/heads .git/refs/tags .git/refs/remotes/origin .git/info \
        .git/hooks || return
    printf %s "$5" >.git/config
    echo "$STORE/objects" >.git/objects/info/alternates
    echo "$4" >.git/refs/remotes/origin/baseline
    echo "ref: refs/heads/$3" >.git/HEAD
    cp "$NOTES/junk" .git/info/exclude && cp "$GIT_DIR/info/sparse-checkout" .git/info/ || return
    [ ! -f "$STORE/shallow" ] || cp "$STORE/shallow" .git/
    # Tickets and models speak of `main` and `origin/main`. The step's own branch must stay free to be made.
    case $3/ in
        "$USERS_BRANCH"/*) ;;
        *) printf "update refs/%s/%s $4\n" heads "$USERS_BRANCH" remotes/origin "$USERS_BRANCH" |
            models_git update-ref --stdin ;;
    esac 2>/dev/null
    echo "$3" >.git/longleash
}

reconnect() { # remote's URL
    [ -f .git/longleash ] || return 0
    find .git/*.lock .git/refs -name '*.lock' -exec rm -f {} + 2>/dev/null
    models_git config --replace-all remote.origin.url "$1" || true # The model may have broken its config.
}

models_history() { # commit to stop at, heads
    known=$1 && shift
    models_git rev-list "$@" "^$known" 2>/dev/null || true # It may have begun a repo of its own.
}

remove() { xargs -0 rm -rf --; }

remove_empty_folders() { xargs -0 rmdir -p -- 2>/dev/null || true; }

"$@"
