#include "formats/bml/operators.h"
#include <algorithm>
#include "formats/bml/attributes.h"
#include "ops/attention.h"
#include "ops/codes.h"
#include "ops/colour.h"
#include "ops/control.h"
#include "ops/convolution.h"
#include "ops/cvm_boxes.h"
#include "ops/decoding.h"
#include "ops/detection.h"
#include "ops/einsum.h"
#include "ops/elementwise.h"
#include "ops/elimination.h"
#include "ops/fixed_point.h"
#include "ops/fourier.h"
#include "ops/indexing.h"
#include "ops/low_bit.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/packing.h"
#include "ops/patches.h"
#include "ops/product.h"
#include "ops/proposals.h"
#include "ops/quantization.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/regions.h"
#include "ops/resize.h"
#include "ops/sampling.h"
#include "ops/selection.h"
#include "ops/sequence.h"
#include "ops/shaping.h"
#include "ops/shuffles.h"
#include "ops/suppression.h"

namespace bitmill::bml {
namespace {

/// Saved files hold these names and those of their attributes, so none may ever change its meaning.
using Saved = fn::List<
    Accumulate, AdaptivePool, AddPatches, AffineGrid, AlongChannels, ArgExtreme, Attention,
    BatchGather, BatchShuffle, BestDetections, BestProposals, BitCast, BlockShuffle, Broadcast,
    BroadcastWith, Centre, ChannelShuffle, Choose, ClampBetween, CollapsePath, CompressedMatMul,
    Concat, Convert, ConvertLike, Convolution, CtcLoss, DeformableConvolution, DeformedWindows,
    DetectionOutput, DistinctRows, Dot, DotProductAttention, EditSequence, Einsum, Elementwise,
    FakeQuantize, FixedPointMean, FixedPointSoftmax, FlatPositions, Flatten, FlipSign, FloorDivide,
    Fourier, Gather, GatherElements, GatherND, GatherTree, GridSample, GroupNorm,
    GroupedConvolution, If, IntegerConvolution, IntegerMatMul, IntegerSum, Invert, JoinLayers,
    JoinSequence, LinearAttention, LocalResponseNorm, Lookup, Loop, MakeSequence, MatMul,
    MelFilters, MixedPower, MoveAxis, MoveBoxes, MultiHeadAttention, MulticlassSuppression,
    NonMaxSuppression, NonZero, Normalize, NormalizeFrom, OnAnyNumber, PackBits, PackSigns, Pad,
    PadBy, PartAt, Patches, PlaceAxes, Pool, PoolIndices, PositionSensitivePool, Positions,
    PriorBoxes, Promote, RandomUniform, Range, Recurrence, Recurrent, Reduce, ReduceOver, Reorg,
    Repeat, Resample, Reshape, ReshapeTo, Resize, Reverse, ReverseAxes, RoiAlign, RoiPool, Roll,
    Rotary, RoundToGrid, RoundToHalf, RunningLogSum, Scatter, ScatterElements, ScatterND,
    SearchSorted, Select, SequenceAt, SequenceLength, ShapeOf, ShortTimeFourier, Slice,
    SliceBetween, Softmax, SoftmaxAlong, Split, SplitToSequence, SpreadOver, Squeeze, StridedSlice,
    Tile, TileAnchors, TopK, Transpose, TransposeMatrices, TransposedConvolution, Triangle, Unfold,
    UnpackBits, UnpackSigns, Unsqueeze, ValidRows, WholeSuppression, YoloRegion, YuvToRgb>;

struct Codec {
  const Op::Kind* kind;
  void (*write)(const Op&, AttributeWriter&);
  Op (*read)(AttributeReader&);
};

template <class... T>
std::vector<Codec> codecs_of(fn::List<T...> /*operators*/) {
  return {{Op::kind_of<T>(),
           [](const Op& op, AttributeWriter& writer) {
             T copy = *op.as<T>();
             writer.write_fields(copy);
           },
           [](AttributeReader& reader) {
             T op{};
             reader.read_fields(op);
             return Op(std::move(op));
           }}...};
}

const Codec& codec_named(std::string_view name) {
  static const std::vector<Codec> kCodecs = codecs_of(Saved{});
  const auto found =
      std::ranges::find(kCodecs, name, [](const Codec& codec) { return codec.kind->name; });
  if (found == kCodecs.end()) unsupported("this version of bitmill has no operator {}", name);
  return *found;
}

}  // namespace

void write_attributes(const Op& op, flexbuffers::Builder& out, const BodyNumbers& bodies) {
  AttributeWriter writer{out, bodies};
  codec_named(op.kind()->name).write(op, writer);
}

Op read_operator(std::string_view name, flexbuffers::Reference attributes,
                 const std::vector<SourcePtr>& bodies) {
  AttributeReader reader{attributes, bodies};
  return codec_named(name).read(reader);
}

}  // namespace bitmill::bml
