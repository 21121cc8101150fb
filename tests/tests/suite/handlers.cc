// Handlers built on jaxlib's C++ headers, for ffi.rs.

#include <atomic>
#include <memory>
#include <thread>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;
using Result = ffi::ResultBuffer<ffi::F64>;

struct Offset {
  static ffi::TypeId id;
  double value;
};
ffi::TypeId Offset::id = {};

struct Passed {
  static ffi::TypeId id;
  double value;
};
ffi::TypeId Passed::id = {77};

static ffi::Error Describe(ffi::Buffer<ffi::F64> x, Result y, float scalar, bool flag, std::string_view text,
                           ffi::Span<const int64_t> array, ffi::Dictionary nested) {
  const double facts[] = {x.typed_data()[5],      double(x.dimensions()[1]), scalar,
                          double(flag),           double(text.size()),       double(array[array.size() - 1]),
                          double(*nested.get<int32_t>("inner"))};
  std::copy(std::begin(facts), std::end(facts), y->typed_data());
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER(kDescribe, Describe,
                       ffi::Ffi::Bind()
                           .Arg<ffi::Buffer<ffi::F64>>()
                           .Ret<ffi::Buffer<ffi::F64>>()
                           .Attr<float>("scalar")
                           .Attr<bool>("flag")
                           .Attr<std::string_view>("text")
                           .Attr<ffi::Span<const int64_t>>("array")
                           .Attr<ffi::Dictionary>("nested"));

static ffi::ErrorOr<std::unique_ptr<Offset>> MakeOffset(double offset) {
  return std::make_unique<Offset>(Offset{offset});
}
XLA_FFI_DEFINE_HANDLER(kMakeOffset, MakeOffset, ffi::Ffi::BindInstantiate().Attr<double>("offset"));

static ffi::Error AddOffset(Offset* offset, Passed* passed, ffi::ScratchAllocator scratch, Result y) {
  double* sum = static_cast<double*>(*scratch.Allocate(sizeof(double), alignof(double)));
  *sum = offset->value + passed->value;
  y->typed_data()[0] = *sum;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER(kAddOffset, AddOffset,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::State<Offset>>()
                           .Ctx<ffi::UserData<Passed>>()
                           .Ctx<ffi::ScratchAllocator>()
                           .Ret<ffi::Buffer<ffi::F64>>());

static ffi::Future FillInTasks(ffi::ThreadPool pool, Result y) {
  ffi::CountDownPromise pending(y->element_count());
  ffi::Future future(pending);
  for (size_t i = 0; i < y->element_count(); ++i) {
    pool.Schedule([element = y->typed_data() + i, value = i + 100.0 * pool.num_threads(), pending]() mutable {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      *element = value;
      pending.CountDown();
    });
  }
  return future;
}
XLA_FFI_DEFINE_HANDLER(kFillInTasks, FillInTasks, ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Ret<ffi::Buffer<ffi::F64>>());

static ffi::Future FailLater(Result) {
  ffi::Promise promise;
  ffi::Future future(promise);
  std::thread([promise]() mutable { promise.SetError(ffi::Error(ffi::ErrorCode::kOutOfRange, "too late")); }).detach();
  return future;
}
XLA_FFI_DEFINE_HANDLER(kFailLater, FailLater, ffi::Ffi::Bind().Ret<ffi::Buffer<ffi::F64>>());

extern "C" bool register_handlers(const XLA_FFI_Api* api) {
  static const auto offset_info = ffi::MakeTypeInfo<Offset>();
  return !ffi::Ffi::RegisterTypeId(api, "offset", &Offset::id, &offset_info) &&
         !ffi::Ffi::RegisterStaticHandler(api, "describe", "Host", kDescribe) &&
         !ffi::Ffi::RegisterStaticHandler(api, "add_offset", "Host",
                                          XLA_FFI_Handler_Bundle{kMakeOffset, nullptr, nullptr, kAddOffset}) &&
         !ffi::Ffi::RegisterStaticHandler(api, "fill_in_tasks", "Host", kFillInTasks) &&
         !ffi::Ffi::RegisterStaticHandler(api, "fail_later", "Host", kFailLater);
}
