#include <vector>

namespace geometry {
enum class Unit : char { Metre = 1, Foot };

struct Named { int id = 17; virtual int sides() const = 0; };
struct Polygon : virtual Named { static constexpr int least = 3; static constexpr long double most = 3.5; protected: double scale = 1.5; };

template <typename T, int Sides> struct Regular : Polygon {
  T length;
  Unit unit = Unit::Foot;
  explicit Regular(T length) : length(length) {}
  int sides() const override { return Sides; }
  __attribute__((noinline)) T perimeter(const std::vector<int> &extra) const;
};

volatile long sink;
__attribute__((noinline)) void observe(long value) { sink = value; }

template <typename T, int Sides> T Regular<T, Sides>::perimeter(const std::vector<int> &extra) const {
  T total = length * Sides;
  observe(total); // perimeter
  return total + extra.back() + id;
}
} // namespace geometry

thread_local long depth = 3;
enum class Wide : unsigned __int128 { All = ~(unsigned __int128)0 } wide;

int main(int count, char **) {
  using namespace geometry;
  Regular<long, 5> pentagon(count + 6);
  std::vector<int> extra{10, 20, 30};
  depth += count;
  return pentagon.perimeter(extra) != 82; // main
}
