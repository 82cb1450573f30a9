//! Calls of helpers, subprograms and callbacks.

use super::super::bpf::Instruction;
use super::super::helpers::{self, MapHelper, Outcome, Subject};
use super::state::State;
use super::step::{certain_maps, inlinable, note_memory};
use super::value::{Pointer, Value};
use super::{OverBudget, Site, Use, Uses, Walk};

/// Twice the frames that the verifier allows. Only damaged code gets there.
const MAX_DEPTH: usize = 32;

impl Walk<'_> {
    pub(super) fn call(
        &mut self,
        site: Site,
        subprogram: bool,
        state: &mut State,
        uses: &mut Uses,
    ) -> Result<(), OverBudget> {
        self.spend(state.size())?;
        let target = self.program.functions[site.0].targets.get(&site.1);
        let name = target.map_or("", |target| &target.name);
        let arguments = state.arguments();
        if subprogram {
            let callee = target.and_then(|target| target.function);
            self.enter(site, callee, &arguments, state)?;
        } else if name == "arch_bpf_timed_may_goto" {
            // The verifier adds this call in the midst of a loop, and it changes no register.
            return Ok(());
        } else {
            self.call_back(site, name, state)?;
            let result = match target.and_then(|target| target.helper) {
                Some(helper) => self.map_helper(site, helper, state, uses),
                None => {
                    arguments.iter().for_each(|buffer| state.scatter(buffer, &Value::Number));
                    Pointer::Foreign.into()
                }
            };
            state.set(0, result);
        }
        if !helpers::jit_may_inline(name) {
            (1..=5).for_each(|register| state.set(register, Value::Unset));
        }
        Ok(())
    }

    /// Runs a function of the program on the caller's state.
    fn enter(
        &mut self,
        site: Site,
        callee: Option<usize>,
        arguments: &[Value],
        state: &mut State,
    ) -> Result<(), OverBudget> {
        let Some(callee) = callee.filter(|_| self.follow_calls) else {
            arguments.iter().for_each(|argument| state.scatter(argument, &Value::Lost));
            state.set(0, Value::Lost);
            return Ok(());
        };
        if self.callers.len() == MAX_DEPTH {
            return Err(OverBudget);
        }
        self.callers.push(site);
        let exit = self.function(callee, state.enter(arguments))?;
        self.callers.pop();
        if let Some(exit) = exit {
            state.resume(exit);
        }
        Ok(())
    }

    /// Runs a helper's callback, any number of times. Only the argument that takes one counts: a
    /// register that the helper ignores may still hold the callback of a loop that was inlined.
    /// The callback of another helper is walked later, as a function that nothing calls.
    fn call_back(&mut self, site: Site, helper: &str, state: &mut State) -> Result<(), OverBudget> {
        let [first, second, third, fourth, _] = state.arguments();
        let other = || Value::from(Pointer::Foreign);
        let (callbacks, arguments) = match helper {
            _ if helpers::map_helper(helper)
                .is_some_and(|it| it.operation == helpers::FOR_EACH) =>
            {
                let value = first.follow(|pointer| match pointer {
                    Pointer::Map(origin) => Some(Pointer::Into(origin)),
                    _ => None,
                });
                (second, vec![first, other(), value, third])
            }
            "bpf_loop" | "bpf_user_ringbuf_drain" => (second, vec![other(), third]),
            "bpf_find_vma" => (third, vec![other(), other(), fourth]),
            "bpf_timer_set_callback" | "bpf_wq_set_callback" | "bpf_wq_set_callback_impl" => {
                let map = first.follow(|pointer| match pointer {
                    Pointer::Into(origin) => Some(Pointer::Map(origin)),
                    _ => None,
                });
                (second, vec![map, other(), first])
            }
            _ => return Ok(()),
        };
        for pointer in callbacks.pointers() {
            let Pointer::Function(callback) = pointer else { continue };
            loop {
                self.spend(state.size())?;
                let mut after = state.clone();
                self.enter(site, Some(callback), &arguments, &mut after)?;
                if !state.absorb(&after) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Notes the helper's map, and gives its result.
    fn map_helper(
        &self,
        site: Site,
        helper: MapHelper,
        state: &mut State,
        uses: &mut Uses,
    ) -> Value {
        let MapHelper { operation, subject, outcome } = helper;
        let operand = match subject {
            Subject::Map(register) => state.get(register).clone(),
            Subject::Value | Subject::Memory => state.get(1).clone(),
            Subject::Dynptr => state.load(state.get(1), 8),
        };
        if subject == Subject::Memory {
            note_memory(uses, site.1, operation, &operand);
        } else {
            uses.insert(site.1, Use { operation, maps: certain_maps(&operand), inlined: 0 });
        }
        let element = self.element(state, &operand);
        match outcome {
            Outcome::Value if element.may_point() => element.follow(|pointer| match pointer {
                Pointer::Into(origin) => self.inner_map(origin).or(Some(pointer)),
                _ => None,
            }),
            Outcome::Element if element.may_point() => {
                // The verifier's instructions are those that a failed lookup jumps over.
                let rest = &self.program.functions[site.0].instructions[site.1..];
                if let Some(next) = inlinable(rest).nth(1)
                    && let Instruction::Branch { jump: jump @ 0.., .. } = rest[next]
                    && inlinable(rest).any(|index| index >= next + jump as usize)
                {
                    uses.entry(site.1).and_modify(|lookup| lookup.inlined = next + jump as usize);
                }
                element
            }
            Outcome::Value | Outcome::Element => Value::Lost,
            Outcome::Dynptr => {
                state.store(&state.get(4).clone(), 8, &element);
                Value::Number
            }
            // An update or a delete only reads the stack, so a constant key stays known.
            Outcome::Nothing if matches!(operation, "update" | "delete") => Value::Number,
            Outcome::Nothing => {
                state.arguments().iter().for_each(|buffer| state.scatter(buffer, &Value::Number));
                Value::Number
            }
        }
    }
}
