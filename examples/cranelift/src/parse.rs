//! The language. Every mistake is found here, so compiling in the middle of a run cannot fail.
//!
//! ```text
//! program   = (record | function)*
//! record    = "record" NAME "(" NAME ("," NAME)* ")"
//! function  = "def" NAME "(" NAME ")"  statement*  "end"
//! statement = NAME "=" value  |  "return" sum  |  "while" sum  statement*  "end"
//! value     = sum  |  TEXT  |  RECORD "(" sum ("," sum)* ")"
//! sum       = product (("+" | "-") product)*
//! product   = atom ("*" atom)*
//! atom      = NUMBER  |  NAME  |  NAME "." NAME  |  NAME "(" sum ")"  |  "(" sum ")"
//! ```

use std::ffi::CString;

use anyhow::{Context, Result, bail, ensure};

use crate::syntax::{Definition, Expression, Kind, Operator, Program, Record, Statement};
use crate::tokens::{Position, Tokens};

pub fn program(text: &str) -> Result<Program<'_>> {
    let mut parser = Parser { tokens: Tokens::new(text), program: Program::default() };
    while !parser.tokens.is_empty() {
        parser.item().with_context(|| format!("on line {}", parser.tokens.position.line))?;
    }
    Ok(parser.program)
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    program: Program<'a>,
}

impl<'a> Parser<'a> {
    fn item(&mut self) -> Result<()> {
        if self.tokens.accept("record") {
            let name = self.tokens.next()?;
            let fields = self.list(|parser| parser.tokens.next())?;
            self.program.records.push(Record { name, fields });
            return Ok(());
        }
        self.tokens.expect("def")?;
        let (position, name) = (self.tokens.position, self.tokens.next()?);
        let [parameter] = self.list(|parser| parser.tokens.next())?[..] else {
            bail!("a function has one parameter");
        };
        let variables = vec![(parameter, Kind::Integer)];
        let definition =
            Definition { name, position, variables, body: Vec::new(), is_simple: true };
        self.program.functions.push(definition);
        self.current().body = self.statements()?;
        Ok(())
    }

    fn current(&mut self) -> &mut Definition<'a> {
        self.program.functions.last_mut().expect("statements are in a function")
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.tokens.expect("(")?;
        let mut items = vec![item(self)?];
        while self.tokens.accept(",") {
            items.push(item(self)?);
        }
        self.tokens.expect(")")?;
        Ok(items)
    }

    fn statements(&mut self) -> Result<Vec<(Position, Statement)>> {
        let mut statements = Vec::new();
        loop {
            let (first, position) = (self.tokens.next()?, self.tokens.position);
            let statement = match first {
                "end" => return Ok(statements),
                "return" => Statement::Return(self.sum()?),
                "while" => {
                    self.current().is_simple = false;
                    Statement::While(self.sum()?, self.statements()?)
                }
                name => self.assignment(name)?,
            };
            statements.push((position, statement));
        }
    }

    fn assignment(&mut self, name: &'a str) -> Result<Statement> {
        self.tokens.expect("=")?;
        let (records, tokens) = (&self.program.records, &mut self.tokens);
        if let Some(record) = records.iter().position(|record| tokens.accept(record.name)) {
            let (values, fields) =
                (self.list(Self::sum)?, self.program.records[record].fields.len());
            ensure!(values.len() == fields, "the record has {fields} fields");
            Ok(Statement::AssignRecord(self.declare(name, Kind::Record(record))?, values))
        } else if let Some(text) = self.tokens.accept_text() {
            Ok(Statement::AssignText(self.declare(name, Kind::Text)?, CString::new(text)?))
        } else {
            let value = self.sum()?;
            Ok(Statement::Assign(self.declare(name, Kind::Integer)?, value))
        }
    }

    fn declare(&mut self, name: &'a str, kind: Kind) -> Result<usize> {
        let variables = &mut self.current().variables;
        let index = variables.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            variables.push((name, kind));
            variables.len() - 1
        });
        ensure!(variables[index].1 == kind, "`{name}` cannot change its type");
        Ok(index)
    }

    fn sum(&mut self) -> Result<Expression> {
        let mut left = self.product()?;
        let signs = [("+", Operator::Add), ("-", Operator::Subtract)];
        while let Some((_, operator)) = signs.into_iter().find(|(sign, _)| self.tokens.accept(sign))
        {
            left = Expression::Binary(operator, Box::new([left, self.product()?]));
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Expression> {
        let mut left = self.atom()?;
        while self.tokens.accept("*") {
            left = Expression::Binary(Operator::Multiply, Box::new([left, self.atom()?]));
        }
        Ok(left)
    }

    fn atom(&mut self) -> Result<Expression> {
        let (token, position) = (self.tokens.next()?, self.tokens.position);
        if let Ok(number) = token.parse() {
            Ok(Expression::Number(number))
        } else if token == "(" {
            self.rest_of_parentheses()
        } else if self.tokens.accept("(") {
            let callee = self.program.functions.iter().rposition(|it| it.name == token);
            let callee = callee.with_context(|| format!("there is no function `{token}` yet"))?;
            self.current().is_simple = false;
            Ok(Expression::Call(position, callee, Box::new(self.rest_of_parentheses()?)))
        } else {
            self.variable(token)
        }
    }

    fn variable(&mut self, name: &str) -> Result<Expression> {
        let variables = &self.current().variables;
        let index = variables.iter().position(|(known, _)| *known == name);
        let index = index.with_context(|| format!("`{name}` has no value yet"))?;
        match variables[index].1 {
            Kind::Integer => Ok(Expression::Variable(index)),
            Kind::Text => bail!("`{name}` is text, not a number"),
            Kind::Record(record) => {
                self.tokens.expect(".")?;
                let wanted = self.tokens.next()?;
                let field = self.program.records[record].fields.iter().position(|it| *it == wanted);
                Ok(Expression::Field(
                    index,
                    field.with_context(|| format!("there is no field `{wanted}`"))?,
                ))
            }
        }
    }

    fn rest_of_parentheses(&mut self) -> Result<Expression> {
        let value = self.sum()?;
        self.tokens.expect(")")?;
        Ok(value)
    }
}
