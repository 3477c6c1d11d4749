# flags: --leak-min 8M
# slow: yes
"""A node and its child keep each other."""

from _advice import advised
from _native import run_program

link = advised("std::weak_ptr", "std::shared_ptr")
run_program(f"""
struct Node {{ std::vector<char> value = std::vector<char>(1 << 16); std::shared_ptr<Node> child; {link}<Node> parent; }};
void step() {{
  auto node = std::make_shared<Node>();
  node->child = std::make_shared<Node>();
  node->child->parent = node;
}}""")
