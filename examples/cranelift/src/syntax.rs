//! A program, with every name resolved to an index.

use std::ffi::CString;

use crate::tokens::Position;

#[derive(Default)]
pub struct Program<'a> {
    pub records: Vec<Record<'a>>,
    pub functions: Vec<Definition<'a>>,
}

/// Its fields are integers.
pub struct Record<'a> {
    pub name: &'a str,
    pub fields: Vec<&'a str>,
}

/// A function from one integer to one integer.
pub struct Definition<'a> {
    pub name: &'a str,
    pub position: Position,
    /// The parameter, then the locals.
    pub variables: Vec<(&'a str, Kind)>,
    pub body: Vec<(Position, Statement)>,
    /// Whether it has no loop and no call, which makes it fit to inline.
    pub is_simple: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Text,
    Record(usize),
}

pub enum Statement {
    Assign(usize, Expression),
    AssignText(usize, CString),
    AssignRecord(usize, Vec<Expression>),
    Return(Expression),
    While(Expression, Vec<(Position, Statement)>),
}

pub enum Expression {
    Number(i64),
    Variable(usize),
    Field(usize, usize),
    Binary(Operator, Box<[Expression; 2]>),
    Call(Position, usize, Box<Expression>),
}

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
}
