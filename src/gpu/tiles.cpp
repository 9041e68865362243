#include "gpu/tiles.h"

#include <algorithm>

namespace bitmill::gpu {
namespace {

/// A group has `down` by `across` work-items, and each makes `rows` by `columns` sums.
struct Tile {
  Index down;
  Index across;
  Index rows;
  Index columns;
  Index depth;  ///< Of the blocks of both sides that it holds in local memory.

  Index height() const { return down * rows; }
  Index width() const { return across * columns; }
};

constexpr Tile kTiles[] = {
    {16, 16, 4, 4, 16}, {16, 16, 8, 4, 8}, {16, 16, 2, 2, 32}, {8, 8, 4, 4, 16}, {8, 8, 8, 8, 8},
    {16, 8, 4, 2, 16},  {8, 8, 2, 2, 32},  {1, 64, 1, 1, 32},  {4, 4, 2, 2, 8},  {1, 1, 4, 4, 4}};

Index groups_for(const Tile& tile, const Product& product) {
  return product.batches * ceil_div(product.rows, tile.height()) *
         ceil_div(product.columns, tile.width());
}

/// By the loads from local memory that the busiest compute unit makes. It takes some groups at
/// once.
double estimate(const Tile& tile, const Product& product, const Limits& limits) {
  constexpr Index kItemsAtOnce = 256;
  const Index items =
      std::max(ceil_div(groups_for(tile, product), limits.compute_units) * tile.down * tile.across,
               kItemsAtOnce);
  const double shared_loads = 8.0 * static_cast<double>(tile.height() + tile.width()) /
                              static_cast<double>(tile.down * tile.across);
  return static_cast<double>(items) *
         (static_cast<double>(2 * (tile.rows + tile.columns) + tile.rows * tile.columns) +
          shared_loads);
}

std::vector<Tiling> tilings_for(const Product& product, const Limits& limits) {
  std::vector<Tile> tiles;
  std::ranges::copy_if(kTiles, std::back_inserter(tiles), [&](const Tile& tile) {
    return tile.down * tile.across <= limits.group_size &&
           tile.depth * (tile.height() + 1 + tile.width()) * product.element_bytes <=
               limits.local_bytes;
  });
  std::ranges::stable_sort(tiles, {},
                           [&](const Tile& tile) { return estimate(tile, product, limits); });
  std::vector<Tiling> tilings;
  tilings.reserve(tiles.size());
  for (const Tile& tile : tiles) {
    tilings.push_back(
        {fmt::format("  enum {{ DOWN = {}, ACROSS = {}, ROWS = {}, COLUMNS = {}, DEPTH = {} }};\n",
                     tile.down, tile.across, tile.rows, tile.columns, tile.depth),
         tile.down * tile.across, groups_for(tile, product)});
  }
  return tilings;
}

}  // namespace

void write_tiled(Writer& out, const Product& product, const Limits& limits) {
  Code& code = out.code;
  const auto for_each_sum = [&](auto&& body) {
    for (const char* loop :
         {"for (int r = 0; r < ROWS; ++r) {", "for (int c = 0; c < COLUMNS; ++c) {"}) {
      code.line("#pragma unroll");
      code.line("{}", loop);
    }
    body();
    code.line("}}");
    code.line("}}");
  };
  const auto fill = [&](std::string_view extent, std::string_view names, std::string_view is_inside,
                        const std::function<void()>& load, std::string_view place) {
    code.line("for (int e = item; e < DEPTH * {}; e += DOWN * ACROSS) {{", extent);
    code.line("const index {};", names);
    code.line("{} x = 0;", product.element);
    code.line("if (k < {} && {}) {{", product.depth, is_inside);
    load();
    code.line("}}");
    code.line("{} = x;", place);
    code.line("}}");
  };

  out.tilings = tilings_for(product, limits);
  code.line("enum {{ HEIGHT = DOWN * ROWS, WIDTH = ACROSS * COLUMNS }};");
  code.line("local {} left[DEPTH][HEIGHT + 1], right[DEPTH][WIDTH];", product.element);
  code.line("const index tall = ({} + HEIGHT - 1) / HEIGHT, wide = ({} + WIDTH - 1) / WIDTH;",
            product.rows, product.columns);
  code.line("const index tile = get_group_id(0), batch = tile / wide / tall;");
  code.line("const index m0 = tile / wide % tall * HEIGHT, n0 = tile % wide * WIDTH;");
  code.line("const int item = get_local_id(0), down = item / ACROSS, across = item % ACROSS;");
  code.line("{} sums[ROWS][COLUMNS] = {{{{0}}}};", c_type(product.sums));
  code.line("for (index k0 = 0; k0 < {}; k0 += DEPTH) {{", product.depth);
  fill("HEIGHT", "m = m0 + e / DEPTH, k = k0 + e % DEPTH", fmt::format("m < {}", product.rows),
       product.load_left, "left[e % DEPTH][e / DEPTH]");
  fill("WIDTH", "k = k0 + e / WIDTH, n = n0 + e % WIDTH", fmt::format("n < {}", product.columns),
       product.load_right, "right[e / WIDTH][e % WIDTH]");
  code.line("barrier(CLK_LOCAL_MEM_FENCE);");
  code.line("for (int k = 0; k < DEPTH; ++k) {{");
  for_each_sum([&] {
    code.line("const {} a = left[k][down + r * DOWN], b = right[k][across + c * ACROSS];",
              product.element);
    code.line("const {} sum = sums[r][c];", c_type(product.sums));
    code.line("sums[r][c] = {};", product.step);
  });
  code.line("}}");
  code.line("barrier(CLK_LOCAL_MEM_FENCE);");
  code.line("}}");
  for_each_sum([&] {
    code.line("const index m = m0 + down + r * DOWN, n = n0 + across + c * ACROSS;");
    code.line("if (m < {} && n < {}) {{", product.rows, product.columns);
    product.finish(out.term(product.sums, "sums[r][c]"));
    code.line("}}");
  });
}

void write_untiled(Writer& out, const Product& product) {
  Code& code = out.code;
  out.each_position(product.rows * product.batches);
  code.line("const index m = i / {0}, batch = i % {0}, n = 0;", product.batches);
  code.line("{} sum = 0;", c_type(product.sums));
  code.line("for (index k = 0; k < {}; ++k) {{", product.depth);
  for (const auto& [name, load] :
       {std::pair("a", &product.load_left), std::pair("b", &product.load_right)}) {
    code.line("{} {};", product.element, name);
    code.line("{{");
    code.line("{} x = 0;", product.element);
    (*load)();
    code.line("{} = x;", name);
    code.line("}}");
  }
  code.line("sum = {};", product.step);
  code.line("}}");
  product.finish(out.term(product.sums, "sum"));
}

}  // namespace bitmill::gpu
