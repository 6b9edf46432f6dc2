#include "shapes.h"

int measured = 41;

int area(struct rectangle shape, int scale) {
  struct rectangle scaled = {shape.width * scale, shape.height * scale};
  measured++;
  return scaled.width * scaled.height;
}
