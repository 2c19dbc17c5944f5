//! A report for people to read, before it is laid out as text, Markdown or HTML. All of it is plain text.

#[derive(Default)]
pub struct Document {
    pub answer: Vec<String>,
    /// A sentence on what the answer rests on, such as the number of rounds.
    pub basis: String,
    pub tables: Vec<Table>,
    /// A group of lines for each difference. Each of these lines, like each note, has a short label.
    pub why: Vec<Vec<(&'static str, String)>>,
    pub notes: Vec<(&'static str, String)>,
    pub details: Vec<Table>,
    /// The words of the command that repeats the experiment, which only a mail ends with.
    pub command: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

pub struct Table {
    pub columns: Vec<(String, Align)>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        Self {
            columns: columns.into_iter().map(|(title, align)| (title.to_owned(), align)).collect(),
            rows: Vec::new(),
        }
    }

    /// Drops the columns in which no row has a value, except the first, whose title names the table.
    pub fn compact(self) -> Self {
        self.without_columns(|table, column| table.rows.iter().all(|row| ["", "-"].contains(&row[column].as_str())))
    }

    pub fn without(self, titles: &[&str]) -> Self {
        self.without_columns(|table, column| titles.contains(&table.columns[column].0.as_str()))
    }

    fn without_columns(mut self, is_dropped: impl Fn(&Self, usize) -> bool) -> Self {
        for column in (1..self.columns.len()).rev() {
            if is_dropped(&self, column) {
                self.columns.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        self
    }

    pub fn header(&self) -> Vec<String> {
        self.columns.iter().map(|(title, _)| title.clone()).collect()
    }
}
