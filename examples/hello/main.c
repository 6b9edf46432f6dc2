#include <stdio.h>

#include "shapes.h"

int main(void) {
  struct rectangle door = {.width = 3, .height = 7};
  int size = area(door, 2);
  printf("Hello from JIT-linked code: area %d, %d measured\n", size, measured);
  return 0;
}
