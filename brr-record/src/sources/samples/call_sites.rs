//! The instructions from which the kernel calls programs.
//!
//! Where the kernel unwinds by frame pointers, a helper that has no frame of its own hides the
//! program that called it. Under tcx, netkit or a driver's XDP no other frame says BPF either. What
//! is left is that the helper stands right under one of these instructions.

use rustc_hash::FxHashSet;

use super::symbols::{Meaning, Place};

/// By function and return offset.
#[derive(Default)]
pub struct CallSites(FxHashSet<(i64, u32)>);

impl CallSites {
    /// Takes note of those in a stack. Returns whether one was new.
    pub fn learn(&mut self, stack: &[Place]) -> bool {
        let known = self.0.len();
        for pair in stack.windows(2) {
            if let (Meaning::Program { selected: true }, Meaning::Kernel(_)) =
                (pair[0].meaning, pair[1].meaning)
            {
                self.0.insert((pair[1].function_id, pair[1].byte_offset));
            }
        }
        self.0.len() > known
    }

    /// Whether the stack's innermost function was entered from one.
    pub fn is_under(&self, stack: &[Place]) -> bool {
        stack
            .get(1)
            .is_some_and(|caller| self.0.contains(&(caller.function_id, caller.byte_offset)))
    }
}

#[cfg(test)]
mod tests {
    use brr_format::kernel_roles::role;

    use super::*;

    #[test]
    fn a_helper_is_known_by_standing_where_a_program_stood() {
        let kernel = |function_id, byte_offset| Place {
            function_id,
            byte_offset,
            meaning: Meaning::Kernel(role("driver_poll")),
        };
        let program = Place { meaning: Meaning::Program { selected: true }, ..kernel(9, 0) };
        let (mut sites, helper) = (CallSites::default(), kernel(1, 4));
        assert!(!sites.is_under(&[helper, kernel(2, 80)]));
        assert!(sites.learn(&[program, kernel(2, 80)]) && !sites.learn(&[program, kernel(2, 80)]));
        assert!(sites.is_under(&[helper, kernel(2, 80)]));
        assert!(!sites.is_under(&[helper, kernel(2, 96)]) && !sites.is_under(&[kernel(2, 80)]));
    }
}
