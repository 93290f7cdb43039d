#!/usr/bin/env bash
# ./dev lint [--all]
source "$(dirname "$0")/common.sh"
source scripts/python.sh

python_linters=(ruff==0.17.8 mypy==2.5.0 numpy)

# With nothing to compare against, clang-tidy reads the newest files of the last few commits.
recent_commits=20
most_recent_files=40

all=false
case "$*" in
  "") ;;
  --all) all=true ;;
  *) die "lint takes --all or nothing, not '$*'" ;;
esac

existing() {
  local file
  while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}

without_repeats() { awk '!seen[$0]++'; }

# files PATHSPEC...: those that git tracks or would track.
files() { git ls-files --cached --others --exclude-standard -- "$@" | existing; }

# Turns file names into the translation units that show them to clang-tidy.
units_for() {
  local file
  existing | while read -r file; do
    case $file in
      *.c | *.cpp) echo "$file" ;;
      *.h | *.hpp)
        if [[ -f ${file%.*}.cpp ]]; then
          echo "${file%.*}.cpp"
        else
          git grep --untracked -lE "^#include [\"<](.*/)?${file##*/}[\">]" -- '*.c' '*.cpp' |
            sed -n 1p || true
        fi
        ;;
    esac
  done | without_repeats
}

changed_units() {
  local base units
  base=$(git merge-base HEAD '@{upstream}' 2>/dev/null ||
    git merge-base HEAD origin/HEAD 2>/dev/null || echo HEAD)
  units=$({ git diff --name-only "$base" && git ls-files --others --exclude-standard; } | units_for)
  if [[ -n $units ]]; then
    echo "$units"
  else
    git log -$recent_commits --name-only --format= | units_for | sed -n "1,${most_recent_files}p"
  fi
}

clang_tidy() {
  local unit units=()
  configure_python_package lint || return
  while read -r unit; do
    if grep -qF "\"$PWD/$unit\"" build/lint/compile_commands.json; then
      units+=("$unit")
    else
      echo "$unit is left out: CMake does not build it"
    fi
  done < <(if $all; then files '*.c' '*.cpp'; else changed_units; fi)
  echo "${#units[@]} files"
  printf '%s\n' "${units[@]}" |
    xargs -r -n 1 -P 2 clang-tidy -p build/lint --quiet 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# on_files COMMAND... -- PATHSPEC...
on_files() {
  local words=()
  while [[ $1 != -- ]]; do
    words+=("$1")
    shift
  done
  files "${@:2}" | xargs -r -d '\n' "${words[@]}"
}

# check NAME COMMAND...
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
linters=$(python_environment lint "${python_linters[@]}")/bin

mapfile -t scripts < <(git grep --untracked -lIE '^#!.*\b(ba)?sh$' | grep -vE '[^/]\.[a-z]+$')

failed=()
check clang-format on_files clang-format --dry-run --Werror -- \
  '*.c' '*.h' '*.cpp' '*.hpp' '*.cu' '*.cuh'
check "ruff format" on_files "$linters/ruff" format --diff --quiet -- '*.py' '*.pyi'
check "ruff check" on_files "$linters/ruff" check --quiet -- '*.py' '*.pyi'
check mypy on_files "$linters/mypy" -- '*.py' '*.pyi' ':!tests/'
check shellcheck on_files shellcheck -- '*.sh' "${scripts[@]}"
check clang-tidy clang_tidy
[[ ${#failed[@]} -eq 0 ]] || die "lint failed: ${failed[*]}"
