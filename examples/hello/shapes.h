struct rectangle {
  int width, height;
};

extern int measured;
int area(struct rectangle shape, int scale);
