// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// A struct_ops that is registered by a link, which needs Linux 6.4.
#include "congestion.h"

SEC(".struct_ops.link")
struct tcp_congestion_ops control = CONGESTION_CONTROL("brr_by_link");
