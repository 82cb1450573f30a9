//! Calls of helpers, subprograms and callbacks.

use super::super::bpf::Instruction;
use super::super::helpers::{self, MapHelper, Outcome, Subject};
use super::state::State;
use super::step::{MAX_INLINED, certain_maps, note_memory};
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

    /// Runs the callbacks among a helper's arguments, any number of times.
    fn call_back(&mut self, site: Site, helper: &str, state: &mut State) -> Result<(), OverBudget> {
        let given = state.arguments();
        for pointer in given.iter().flat_map(Value::pointers) {
            let Pointer::Function(callback) = pointer else { continue };
            let [first, _, third, fourth, _] = given.clone();
            let other = || Value::from(Pointer::Foreign);
            let arguments = match helper {
                _ if helpers::map_helper(helper)
                    .is_some_and(|it| it.operation == helpers::FOR_EACH) =>
                {
                    let value = first.follow(|pointer| match pointer {
                        Pointer::Map(origin) => Some(Pointer::Into(origin)),
                        _ => None,
                    });
                    vec![first, other(), value, third]
                }
                "bpf_loop" | "bpf_user_ringbuf_drain" => vec![other(), third],
                "bpf_find_vma" => vec![other(), other(), fourth],
                "bpf_timer_set_callback" | "bpf_wq_set_callback" | "bpf_wq_set_callback_impl" => {
                    let map = first.follow(|pointer| match pointer {
                        Pointer::Into(origin) => Some(Pointer::Map(origin)),
                        _ => None,
                    });
                    vec![map, other(), first]
                }
                _ => vec![Value::Lost; 5],
            };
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
                let next = self.program.functions[site.0].instructions.get(site.1 + 1);
                if let Some(&Instruction::Branch { jump, .. }) = next
                    && let Ok(length @ ..MAX_INLINED) = usize::try_from(jump)
                {
                    uses.entry(site.1).and_modify(|lookup| lookup.inlined = 1 + length);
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
