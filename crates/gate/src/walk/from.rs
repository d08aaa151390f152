//! The items of FROM.

use pg_query::protobuf::{
    Alias, ColumnDef, JoinExpr, RangeFunction, RangeSubselect, RangeTableFunc, RangeTableFuncCol,
    RangeTableSample, RangeVar,
};
use pg_query::{Node, NodeEnum};

use super::Walk;
use super::scope::{Columns, Item};
use crate::catalog::QualifiedName;
use crate::catalog::types::{BOOL, RECORD, Ty};
use crate::nodes;
use crate::refusal::{Refusal, Result};

impl<'a> Walk<'a> {
    pub(super) fn source(&mut self, item: &'a Node) -> Result<()> {
        match &item.node {
            Some(NodeEnum::RangeVar(table)) => self.table(table),
            Some(NodeEnum::JoinExpr(join)) => self.join(join),
            Some(NodeEnum::RangeSubselect(subselect)) => self.subselect(subselect),
            Some(NodeEnum::RangeFunction(function)) => self.table_function(function),
            Some(NodeEnum::RangeTableSample(sample)) => self.sample(sample),
            Some(NodeEnum::RangeTableFunc(table)) => self.xml_table(table),
            Some(NodeEnum::JsonTable(table)) => self.json_table(table),
            _ => Err(Refusal::unsupported()),
        }
    }

    pub(super) fn add(&mut self, item: Item<'a>) {
        if let Some(level) = self.scopes.levels.last_mut() {
            level.items.push(item);
        }
    }

    /// Adds an item that is not a stored relation.
    pub(super) fn add_derived(
        &mut self,
        name: Option<&'a str>,
        columns: Columns<'a>,
        alias: &'a Option<Alias>,
    ) {
        let item = Item { name, columns, row: Ty::Known(RECORD), is_stored: false };
        self.add_aliased(item, alias);
    }

    fn add_aliased(&mut self, mut item: Item<'a>, alias: &'a Option<Alias>) {
        if !self.scopes.spend(item.columns.list.len()) {
            item.columns = Columns::unknown();
        }
        if let Some(Alias { aliasname, colnames }) = alias {
            item = Item { name: Some(aliasname), columns: item.columns.renamed(colnames), ..item };
        }
        self.add(item);
    }

    fn items(&self) -> &[Item<'a>] {
        self.scopes.levels.last().map_or(&[], |level| &level.items)
    }

    fn table(&mut self, table: &'a RangeVar) -> Result<()> {
        let RangeVar {
            catalogname: _,
            schemaname,
            relname,
            inh: _,
            relpersistence: _,
            alias,
            location: _,
        } = table;
        let cte = self.ctes.get(relname.as_str()).and_then(|in_scope| in_scope.last());
        if let Some(columns) = cte.filter(|_| schemaname.is_empty()) {
            self.add_derived(Some(relname), columns.clone(), alias);
            return Ok(());
        }
        let relation = self.relation(table)?;
        self.mention_item(
            alias.as_ref().map_or(relname, |it| &it.aliasname),
            relation,
            table.location,
        );
        if alias.as_ref().is_some_and(|it| !it.colnames.is_empty()) {
            self.obscure_columns();
        }
        let row = Ty::Known(relation.row_type);
        // A sequence has no row type.
        let row = if row == Ty::Known(0) { Ty::Known(RECORD) } else { row };
        self.add_aliased(
            Item { name: Some(relname), columns: self.columns_of(row), row, is_stored: true },
            alias,
        );
        Ok(())
    }

    pub(super) fn columns_of(&self, row: Ty) -> Columns<'a> {
        let catalog = self.world.catalog;
        let Ty::Known(oid) = row else { return Columns::unknown() };
        let relation =
            catalog.types.get(catalog.base(oid)).and_then(|ty| catalog.relations.get(ty.relation));
        match relation.filter(|relation| self.scopes.spend(relation.column_types.len())) {
            Some(relation) => Columns::exact(
                relation.columns().map(|(name, oid)| (Some(name), catalog.declared(oid))),
            ),
            None => Columns::unknown(),
        }
    }

    fn subselect(&mut self, subselect: &'a RangeSubselect) -> Result<()> {
        let RangeSubselect { lateral: _, subquery, alias } = subselect;
        let columns = self.subquery(nodes::inner(subquery))?;
        self.add_derived(None, columns, alias);
        Ok(())
    }

    fn join(&mut self, join: &'a JoinExpr) -> Result<()> {
        let JoinExpr {
            jointype: _,
            is_natural,
            larg,
            rarg,
            using_clause,
            join_using_alias,
            quals,
            alias,
            rtindex: _,
        } = join;
        let start = self.items().len();
        larg.iter().try_for_each(|left| self.source(left))?;
        let middle = self.items().len();
        rarg.iter().try_for_each(|right| self.source(right))?;
        let mut shared: Vec<_> = using_clause.iter().map(nodes::word).collect();
        shared.iter().flatten().for_each(|name| self.mention_column(name, -1));
        if *is_natural || alias.is_some() {
            self.obscure_columns();
        }
        if *is_natural {
            let [left, right] = [&self.items()[start..middle], &self.items()[middle..]]
                .map(|side| self.scopes.all_of(side));
            let is_known = left.has_all_names()
                && right.has_all_names()
                && self.scopes.spend(left.list.len() * right.list.len());
            let names = left.list.iter().map(|(name, _)| *name);
            shared = if is_known {
                names.filter(|name| name.and_then(|name| right.find(name)).is_some()).collect()
            } else {
                vec![None]
            };
        }
        for name in shared {
            self.merge(name, start, middle);
        }
        self.assigned(quals, Ty::Known(BOOL))?;
        if alias.is_some() {
            // The alias hides the items inside the join.
            let mut columns = self.scopes.all_of(&self.items()[start..]);
            if let Some(level) = self.scopes.levels.last_mut() {
                columns = if level.is_blurred { Columns::unknown() } else { columns };
                columns.is_ordered &= !level.is_merged;
                level.items.truncate(start);
            }
            self.add_derived(None, columns, alias);
        } else if join_using_alias.is_some() {
            self.add_derived(None, Columns::unknown(), join_using_alias);
        }
        Ok(())
    }

    /// USING compares the two columns with `=`, and makes one column of them.
    fn merge(&mut self, name: Option<&str>, start: usize, middle: usize) {
        let is_blurred = self.scopes.levels.last().is_some_and(|level| level.is_blurred);
        let [left, right] = [&self.items()[start..middle], &self.items()[middle..]].map(|side| {
            let ty =
                name.filter(|_| !is_blurred).and_then(|name| self.scopes.column_among(side, name));
            ty.unwrap_or(Ty::Opaque)
        });
        self.implied(QualifiedName::bare("="), left, right, -1);
        self.common([left, right], -1);
        if let Some(level) = self.scopes.levels.last_mut() {
            level.is_merged = true;
            level.is_blurred |= left.or(right) == Ty::Opaque;
        }
    }

    fn table_function(&mut self, function: &'a RangeFunction) -> Result<()> {
        let RangeFunction { lateral: _, ordinality, is_rowsfrom: _, functions, alias, coldeflist } =
            function;
        let mut row = Ty::Opaque;
        for pair in functions {
            let Some(NodeEnum::List(pair)) = &pair.node else { return Err(Refusal::unsupported()) };
            let [call, definitions] = pair.items.as_slice() else {
                return Err(Refusal::unsupported());
            };
            row = match &call.node {
                Some(NodeEnum::FuncCall(call)) => self.call_in_from(call)?,
                _ => self.value(call)?.settled(),
            };
            match &definitions.node {
                Some(NodeEnum::List(list)) => drop(self.definitions(&list.items)?),
                Some(_) => return Err(Refusal::unsupported()),
                None => {}
            }
        }
        let defined = self.definitions(coldeflist)?;
        if *ordinality || functions.len() > 1 {
            row = Ty::Opaque;
        }
        let has_column_alias = alias.as_ref().is_some_and(|alias| !alias.colnames.is_empty());
        let (columns, row) = match row {
            _ if !coldeflist.is_empty() && !ordinality => (defined, Ty::Known(RECORD)),
            Ty::Known(oid) if has_column_alias && !self.world.catalog.is_row(oid) => {
                (Columns::exact([(None, row)]), row)
            }
            _ => (self.columns_of(row), row),
        };
        // Without an alias Postgres makes up a name, so any name could mean this item.
        let row = if alias.is_none() { Ty::Opaque } else { row };
        self.add_aliased(Item { name: None, columns, row, is_stored: false }, alias);
        Ok(())
    }

    fn definitions(&mut self, definitions: &'a [Node]) -> Result<Columns<'a>> {
        let mut columns = Columns::exact([]);
        for definition in definitions {
            let Some(NodeEnum::ColumnDef(definition)) = &definition.node else {
                return Err(Refusal::unsupported());
            };
            let ColumnDef {
                colname,
                type_name: Some(type_name),
                raw_default: None,
                cooked_default: None,
                identity_sequence: None,
                coll_clause,
                constraints,
                fdwoptions,
                compression: _,
                inhcount: _,
                is_local: _,
                is_not_null: _,
                is_from_type: _,
                storage: _,
                storage_name: _,
                identity: _,
                generated: _,
                coll_oid: _,
                location: _,
            } = &**definition
            else {
                return Err(Refusal::unsupported());
            };
            self.values(constraints)?;
            self.values(fdwoptions)?;
            coll_clause.iter().try_for_each(|clause| self.collate(clause).map(drop))?;
            let oid = self.named_type(type_name)?;
            columns.push(Some(colname), self.world.catalog.declared(oid));
        }
        Ok(columns)
    }

    fn sample(&mut self, sample: &'a RangeTableSample) -> Result<()> {
        let RangeTableSample { relation, method, args, repeatable, location } = sample;
        relation.iter().try_for_each(|relation| self.source(relation))?;
        self.sampling_method(nodes::qualified(method)?, *location)?;
        self.coerced_all(args)?;
        self.assigned(repeatable, Ty::Opaque)
    }

    fn xml_table(&mut self, table: &'a RangeTableFunc) -> Result<()> {
        let RangeTableFunc {
            lateral: _,
            docexpr,
            rowexpr,
            namespaces,
            columns,
            alias,
            location: _,
        } = table;
        self.assigned(docexpr, Ty::Opaque)?;
        self.assigned(rowexpr, Ty::Opaque)?;
        self.coerced_all(namespaces)?;
        for column in columns {
            let Some(NodeEnum::RangeTableFuncCol(column)) = &column.node else {
                return Err(Refusal::unsupported());
            };
            let RangeTableFuncCol {
                colname: _,
                type_name,
                for_ordinality: _,
                is_not_null: _,
                colexpr,
                coldefexpr,
                location: _,
            } = &**column;
            type_name.iter().try_for_each(|name| self.named_type(name).map(drop))?;
            self.assigned(colexpr, Ty::Opaque)?;
            self.assigned(coldefexpr, Ty::Opaque)?;
        }
        self.add_derived(Some("xmltable"), Columns::unknown(), alias);
        Ok(())
    }
}
