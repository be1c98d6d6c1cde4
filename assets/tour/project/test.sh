#!/usr/bin/env bash
# shellcheck source=/dev/null
source ./price.sh
total=0 failures=()
for ((items = 1; items <= 2000; items++)); do
  price "$items"
  expected=$((items * (items < 100 ? 250 : 225)))
  if ((total == expected)); then
    echo "ok: an order of $items items costs $total"
  else
    failures+=("FAILED: $items items cost $total, not $expected")
  fi
  if ((items == 1000)); then
    echo "warning: orders of over 1000 items are deprecated"
  fi
done
printf '%s\n' "${failures[@]}" "${#failures[@]} of 2000 tests failed"
((${#failures[@]} == 0))
