pub mod corpus;
pub mod eval;
pub mod models;
pub mod ops;
pub mod rst;
pub mod train;
