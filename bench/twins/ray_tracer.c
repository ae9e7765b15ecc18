// toy/examples/ray_tracer.toy in C.

#include <math.h>
#include <string.h>

#include "toy.h"

typedef struct { double x, y, z; } Vector;
typedef struct { Vector origin, direction; } Ray;

typedef struct {
  enum { Matte, Mirror, Checkers } tag;
  Vector color;
  union { double shine; Vector odd; };
} Material;

typedef struct { Vector center; double radius; Material material; } Sphere;
typedef ARRAY(Sphere) Scene;
typedef struct { enum { Miss, At } tag; double distance; long index; } Hit;

#define BOUNCES 6
#define EPSILON 0.0001

static Vector add(Vector a, Vector b) { return (Vector){a.x + b.x, a.y + b.y, a.z + b.z}; }
static Vector subtract(Vector a, Vector b) { return (Vector){a.x - b.x, a.y - b.y, a.z - b.z}; }
static Vector scale(Vector a, double k) { return (Vector){a.x * k, a.y * k, a.z * k}; }
static double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static Vector unit(Vector a) { return scale(a, 1 / sqrt(dot(a, a))); }
static Vector blend(Vector a, Vector b, double k) { return add(scale(a, 1 - k), scale(b, k)); }

static Hit nearest(Scene scene, Ray ray) {
  double best = 1e30;
  long found = -1;
  for (long index = 0; index < scene.length; index++) {
    Vector to_center = subtract(AT(scene, index).center, ray.origin);
    double along = dot(to_center, ray.direction), radius = AT(scene, index).radius;
    double square = along * along - dot(to_center, to_center) + radius * radius;
    if (square > 0) {
      double distance = along - sqrt(square);
      if (distance > EPSILON && distance < best) best = distance, found = index;
    }
  }
  return found < 0 ? (Hit){Miss} : (Hit){At, best, found};
}

static Vector lit(Scene scene, Vector color, Vector point, Vector normal) {
  Vector sun = unit((Vector){-0.6, 0.9, -0.5});
  double facing = dot(normal, sun);
  double light = nearest(scene, (Ray){point, sun}).tag == Miss && facing > 0 ? facing : 0;
  return scale(color, 0.15 + 0.85 * light);
}

static Vector trace(Scene scene, Ray ray, long bounces) {
  Hit hit = nearest(scene, ray);
  if (hit.tag == Miss) return blend((Vector){0.9, 0.9, 1}, (Vector){0.2, 0.4, 0.9}, fabs(ray.direction.y));
  Vector point = add(ray.origin, scale(ray.direction, hit.distance));
  Vector normal = unit(subtract(point, AT(scene, hit.index).center));
  Material material = AT(scene, hit.index).material;
  switch (material.tag) {
  case Matte: return lit(scene, material.color, point, normal);
  case Checkers: {
    long square = (long)(point.x + 1000) + (long)(point.z + 1000);
    return lit(scene, square & 1 ? material.odd : material.color, point, normal);
  }
  case Mirror: {
    Vector own = lit(scene, material.color, point, normal);
    if (bounces == 0) return own;
    Vector reflected = subtract(ray.direction, scale(normal, 2 * dot(ray.direction, normal)));
    return blend(own, trace(scene, (Ray){point, reflected}, bounces - 1), material.shine);
  }
  default: __builtin_unreachable();
  }
}

static unsigned char level(double intensity) { return (long)(sqrt(intensity) * 255); }

int main(int words, char **arguments) {
  long width = words > 1 ? atol(arguments[1]) : 640, height = width * 3 / 4;
  Sphere spheres[] = {
      {{0, -1000, 0}, 1000, {Checkers, {0.9, 0.9, 0.9}, .odd = {0.1, 0.1, 0.15}}},
      {{0, 1, 5}, 1, {Mirror, {0.8, 0.8, 0.8}, .shine = 0.8}},
      {{-2, 0.7, 4.5}, 0.7, {Matte, {0.9, 0.1, 0.1}}},
      {{1.9, 0.8, 4.2}, 0.8, {Mirror, {0.9, 0.6, 0.1}, .shine = 0.4}},
      {{-0.6, 0.3, 3}, 0.3, {Matte, {0.1, 0.7, 0.2}}},
      {{0.7, 0.25, 2.8}, 0.25, {Mirror, {0.1, 0.2, 0.9}, .shine = 0.3}},
  };
  long length = sizeof spheres / sizeof *spheres;
  Scene scene = {memcpy(allocate(length, sizeof *spheres), spheres, sizeof spheres), length};
  printf("P6\n%ld %ld\n255\n", width, height);
  for (long row = 0; row < height; row++)
    for (long column = 0; column < width; column++) {
      Vector sum = {0, 0, 0};
      for (long sample = 0; sample < 4; sample++) {
        double x = (column + 0.5 * (sample & 1)) / width - 0.5, y = 0.28 - (row + 0.5 * (sample >> 1)) / width;
        sum = add(sum, trace(scene, (Ray){{0, 1.4, -1}, unit((Vector){x, y, 0.9})}, BOUNCES));
      }
      Vector color = scale(sum, 0.25);
      putchar(level(color.x));
      putchar(level(color.y));
      putchar(level(color.z));
    }
}
