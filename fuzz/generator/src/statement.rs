//! The table of statements, and each program's mix of them.

use crate::body::Body;
use crate::entropy::Entropy;

/// Adds a statement, or nothing if it lacks what it needs.
type Recipe = fn(&Body);

/// Each recipe with its usual frequency.
const RECIPES: &[(u8, Recipe)] = &[
    (24, |body| body.integer_statement()),
    (14, |body| body.integer_tree()),
    (5, |body| body.integer_idiom()),
    (8, |body| body.machine_idiom()),
    (1, |body| body.guarded_call()),
    (6, |body| body.flagged_statement()),
    (4, |body| body.wild_integer()),
    (8, |body| body.integer_cast()),
    (8, |body| body.select_statement()),
    (3, |body| _ = body.keep(body.condition())),
    (12, |body| body.float_statement()),
    (5, |body| body.float_cast()),
    (5, |body| body.wild_float()),
    (8, |body| body.vector_statement()),
    (8, |body| body.intrinsic_statement()),
    (4, |body| body.aggregate_statement()),
    (1, |body| body.pointer_vector()),
    (10, |body| body.load_statement()),
    (10, |body| body.store_statement()),
    (5, |body| body.update_in_place()),
    (2, |body| body.adjacent_accesses()),
    (3, |body| body.atomic_statement()),
    (3, |body| body.bulk_statement()),
    (3, |body| body.pointer_statement()),
    (4, |body| body.local_statement()),
    (1, |body| body.scoped_memory()),
    (1, |body| body.early_release()),
    (1, |body| body.bit_field()),
    (1, |body| body.hint_statement()),
    (2, |body| body.moved_value()),
    (3, |body| body.busy_cell()),
    (1, |body| body.broken_promises()),
    (1, |body| body.store_to_dead_slot()),
    (1, |body| body.store_of_other_type()),
    (1, |body| body.scope_of_idle_loop()),
    (2, |body| body.like_arms()),
    (2, |body| body.row_of_stores()),
    (1, |body| body.overlapping_lanes()),
    (2, |body| body.long_chain()),
    (1, |body| body.tested_order()),
    (3, |body| body.related_checks()),
    (1, |body| body.shuffled_bytes()),
    (1, |body| body.chosen_place()),
    (8, |body| body.fan()),
    (5, |body| body.counted_loop()),
    (6, |body| body.simulated_loop()),
    (1, |body| body.bit_loop()),
    (1, |body| body.one_bit_loop()),
    (3, |body| body.kernel_call()),
    (2, |body| body.web()),
    (1, |body| body.dead_way_into_cycle()),
    (1, |body| body.chain_of_tests()),
    (3, |body| body.early_exit()),
    (2, |body| body.guarded_trap()),
    (1, |body| body.pressure()),
    (4, |body| body.settle(body.scope_size().saturating_sub(24), &[])),
    (7, |body| body.call_statement()),
    (1, |body| body.library_call()),
    (1, |body| body.restricted_calls()),
    (1, |body| body.specialized_calls()),
    (1, |body| body.escaping_argument()),
    (1, |body| body.string_query()),
    (1, |body| body.string_copy()),
    (1, |body| body.allocation()),
    (1, |body| body.math_call()),
    (1, |body| body.empty_assembly()),
    (1, |body| body.long_jump()),
    (1, |body| body.throw_statement()),
];

/// The recipes of one program, each as often as it is likely.
pub(crate) struct Mix {
    recipes: Vec<Recipe>,
    /// Whether the program has exceptions.
    pub throws: bool,
    /// Whether it may realign stacks. Otherwise it may use `preserve_nonecc`: both want `r15`.
    pub realigns: bool,
}

impl Mix {
    /// Leaves some recipes out and favors others.
    pub fn new(entropy: &Entropy) -> Self {
        let (mut recipes, swarm) = (vec![RECIPES[0].1], Entropy::seeded(entropy.word()));
        for &(frequency, recipe) in RECIPES {
            let factor = swarm.pick(&[0, 0, 0, 1, 1, 1, 1, 1, 2, 5]);
            recipes.extend(std::iter::repeat_n(recipe, usize::from(frequency) * factor));
        }
        Self { recipes, throws: entropy.one_in(8), realigns: entropy.one_in(2) }
    }

    /// Only what the vectorizers look for.
    pub fn of_kernels() -> Self {
        // A choice of one would read no input, and a function ends when its input does.
        let recipes: Vec<Recipe> = vec![|body| body.kernel_call(), |body| body.integer_statement()];
        Self { recipes, throws: false, realigns: false }
    }
}

impl Body<'_> {
    /// Adds up to `most` statements, while the function's share of the input lasts.
    pub fn statements(&self, most: u64) {
        self.depth.set(self.depth.get() + 1);
        for _ in 0..most {
            if self.position() >= self.end {
                break;
            }
            self.cost.set(self.cost.get() + self.weight.get());
            self.pick(&self.world.mix.recipes)(self);
        }
        self.depth.set(self.depth.get() - 1);
    }

    /// The statements of an arm or a loop: often very few, as if-conversion and threading need.
    pub fn nested_statements(&self) {
        self.statements(self.pick(&[0, 1, 1, 2, 3, 4, 6, 10]));
    }

    /// Keeps more values alive than there are registers, across a few statements.
    fn pressure(&self) {
        let ty = self.type_where(|ty| ty.element().is_int() || ty.element().is_float()).unwrap_or(hardie_ir::Type::I64);
        let make =
            |_| self.keep(if ty.element().is_int() { self.integer_operation(ty) } else { self.float_operation(ty) });
        let values: Vec<_> = (0..self.between(8, 24)).map(make).collect();
        self.nested_statements();
        values.into_iter().rev().for_each(|value| self.observe(value));
    }
}
