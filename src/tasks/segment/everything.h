#pragma once

#include "tasks/segment/decoder.h"

namespace pliant {

std::vector<Mask> find_everything(const SamDecoder& decoder, const EncodedPicture& picture,
                                  const EverythingOptions& options);

}  // namespace pliant
