#pragma once

#include <flatbuffers/flatbuffers.h>

#include <span>
#include <string_view>
#include <vector>

#include "core/check.h"

namespace bitmill::tflite {

/// A FlatBuffers table whose fields go by their place in the schema. Each is verified as it is
/// read, so no generated code is needed. An absent table has every field absent.
class Table {
 public:
  Table(flatbuffers::Verifier& verifier, const flatbuffers::Table* table)
      : verifier_(&verifier), table_(table) {
    if (table != nullptr) check(table->VerifyTableStart(verifier) && verifier.EndTable());
  }

  explicit operator bool() const { return table_ != nullptr; }

  template <class T>
  T number(int field, T fallback = 0) const {
    if (table_ == nullptr) return fallback;
    check(table_->VerifyField<T>(*verifier_, slot(field), sizeof(T)));
    return table_->GetField<T>(slot(field), fallback);
  }

  std::string_view bytes(int field) const {
    const auto* found = vector<char>(field);
    return found == nullptr ? std::string_view() : std::string_view(found->data(), found->size());
  }

  /// A copy, since the verifier does not promise that wide elements are aligned.
  template <class T>
  std::vector<T> numbers(int field) const {
    const auto* found = vector<T>(field);
    std::vector<T> values(found == nullptr ? 0 : found->size());
    if (!values.empty()) std::memcpy(values.data(), found->Data(), values.size() * sizeof(T));
    return values;
  }

  Table table(int field) const { return {*verifier_, pointer<flatbuffers::Table>(field)}; }

  std::vector<Table> tables(int field) const {
    std::vector<Table> all;
    if (const auto* found = vector<flatbuffers::Offset<flatbuffers::Table>>(field)) {
      for (const flatbuffers::Table* table : *found) all.emplace_back(*verifier_, table);
    }
    return all;
  }

 private:
  static void check(bool verified) { require(verified, "the file is cut short, or damaged"); }
  static flatbuffers::voffset_t slot(int field) { return flatbuffers::FieldIndexToOffset(field); }

  template <class T>
  const T* pointer(int field) const {
    if (table_ == nullptr) return nullptr;
    check(table_->VerifyOffset(*verifier_, slot(field)));
    return table_->GetPointer<const T*>(slot(field));
  }

  template <class T>
  const flatbuffers::Vector<T>* vector(int field) const {
    const auto* found = pointer<flatbuffers::Vector<T>>(field);
    check(verifier_->VerifyVector(found));
    return found;
  }

  flatbuffers::Verifier* verifier_;
  const flatbuffers::Table* table_;
};

}  // namespace bitmill::tflite
