//! One declaration per table gives its row type, Arrow schema, documentation and sharing rules.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::Error;
use crate::write::Cells;

/// A table's name, documentation and columns.
#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub(crate) doc: &'static str,
    pub columns: &'static [Column],
}

/// One column of a [`Table`].
#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub(crate) doc: &'static str,
    pub data_type: DataType,
    pub nullable: bool,
    pub sharing: Sharing,
    /// The values mostly rise in small steps, so their differences are stored.
    pub(crate) rising: bool,
}

/// What a shared copy may keep of a column. There is no default: every column must say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Keep,
    /// Becomes null.
    Remove,
    /// Becomes a stable pseudonym.
    Pseudonym(Identity),
    /// A build path: the file name stays, the folders go.
    SourcePath,
    /// Becomes null, unless the source of its program is asked for.
    SourceText,
    /// Instructions: like source text, and they never keep a kernel address.
    Code,
}

/// What a name identifies. One name has one pseudonym, in whichever column it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    Host,
    Process,
    Cgroup,
    Interface,
    Path,
    /// A function of a user's binary.
    Symbol,
    /// A Kubernetes namespace.
    Namespace,
    Pod,
    Container,
    /// A value that spans are split by.
    Key,
}

/// A row of a table.
pub trait Row: Clone + Send + 'static {
    const TABLE: &'static Table;
    fn to_batch(rows: &[Self]) -> RecordBatch;
    /// What the writer takes of the column at this position.
    fn for_parquet(rows: &[Self], column: usize) -> Cells;
    /// Unknown columns are ignored, and absent nullable ones read as null.
    fn from_batch(batch: &RecordBatch) -> Result<Vec<Self>, Error>;
}

impl Table {
    pub fn schema(&self) -> SchemaRef {
        let field = |c: &Column| Field::new(c.name, c.data_type.clone(), c.nullable);
        Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }

    pub fn doc(&self) -> &'static str {
        self.doc.trim()
    }
}

impl Column {
    pub fn doc(&self) -> &'static str {
        self.doc.trim()
    }
}

/// Declares tables, and `TABLES`, the list of them. Each column is `name: Type => Sharing`,
/// followed by `| rising` where its differences compress better than its values.
macro_rules! tables {
    (@rising) => { false };
    (@rising rising) => { true };
    ($(
        $(#[doc = $doc:literal])+
        $table:ident: struct $row:ident {
            $(
                $(#[doc = $column_doc:literal])+
                $column:ident: $type:ty => $sharing:ident $(($identity:ident))? $(| $rising:ident)?,
            )+
        }
    )*) => {
        pub(super) const TABLES: &[&$crate::Table] = &[$(<$row as $crate::Row>::TABLE),*];
        $(
            $(#[doc = $doc])+
            #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $row {
                $($(#[doc = $column_doc])+ pub $column: $type,)+
            }

            impl $crate::Row for $row {
                const TABLE: &'static $crate::Table = {
                    static TABLE: $crate::Table = $crate::Table {
                        name: stringify!($table),
                        doc: concat!($($doc),+),
                        columns: &COLUMNS,
                    };
                    static COLUMNS: [$crate::Column; [$(stringify!($column)),+].len()] = [$(
                        $crate::Column {
                            name: stringify!($column),
                            doc: concat!($($column_doc),+),
                            data_type: <$type as $crate::cell::Cell>::TYPE,
                            nullable: <$type as $crate::cell::Cell>::NULLABLE,
                            sharing: $crate::Sharing::$sharing $(($crate::Identity::$identity))?,
                            rising: $crate::schema::tables!(@rising $($rising)?),
                        }
                    ),+];
                    &TABLE
                };

                fn to_batch(rows: &[Self]) -> arrow_array::RecordBatch {
                    let columns = vec![$(
                        <$type as $crate::cell::Cell>::to_array(rows.iter().map(|row| &row.$column))
                    ),+];
                    arrow_array::RecordBatch::try_new(Self::TABLE.schema(), columns)
                        .expect("the schema and the arrays come from one declaration")
                }

                fn for_parquet(rows: &[Self], column: usize) -> $crate::write::Cells {
                    let columns: &[fn(&[Self]) -> $crate::write::Cells] = &[$(|rows| {
                        <$type as $crate::cell::Cell>::for_parquet(rows.iter().map(|row| &row.$column))
                    }),+];
                    columns[column](rows)
                }

                fn from_batch(batch: &arrow_array::RecordBatch) -> Result<Vec<Self>, $crate::Error> {
                    $(
                        let $column = batch.column_by_name(stringify!($column));
                        let $column = <$type as $crate::cell::Cell>::reader($column);
                    )+
                    let read = |row| Ok::<_, $crate::Error>(Self {$(
                        $column: $column(row).ok_or_else(|| {
                            $crate::Error::Damaged(concat!(
                                "column ", stringify!($table), ".", stringify!($column),
                                " is missing or has the wrong type"
                            ).into())
                        })?,
                    )+});
                    let mut rows = Vec::with_capacity(batch.num_rows());
                    for row in 0..batch.num_rows() {
                        rows.push(read(row)?);
                    }
                    Ok(rows)
                }
            }
        )*
    };
}

pub(crate) use tables;
