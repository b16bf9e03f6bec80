"""The commands. They only parse, call the library and print; `main` lists them."""
