mod chart;
mod mangled_input;
