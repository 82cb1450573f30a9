// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// A struct_ops that is registered by filling its map.
#include "congestion.h"

SEC(".struct_ops")
struct tcp_congestion_ops control = CONGESTION_CONTROL("brr_by_map");
