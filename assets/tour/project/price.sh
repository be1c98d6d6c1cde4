# shellcheck shell=bash
# Sets `total` to the price of an order, in cents.
price() {
  local items=$1
  total=$((items * 250))
  if ((items > 100)); then
    total=$((total * 9 / 10)) # the discount
  fi
}
