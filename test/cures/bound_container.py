# flags: --leak-min 8M
# slow: yes
"""A global keeps every batch."""

from _advice import advised
from _native import run_program

erase = "if (history.size() > 8) history.pop_front();" if advised("erase old entries .* in `history`") else ""
run_program(
    f"std::deque<std::vector<char>> history;\nvoid step() {{\n history.emplace_back(1 << 17); {erase} }}"
)
