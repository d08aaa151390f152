//! What the embedded dialect needs to mean the same as Postgres, and DataFusion lacks.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Float64Array, Int32Array,
    StringViewArray, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, Float32Type, Float64Type, Int64Type,
};
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use pgleash_query::lake::{Kind, TimeZone};

use super::clocks;
use super::types::{data_type, datum, kind};

#[derive(Debug)]
struct Function {
    name: &'static str,
    signature: Signature,
    /// From the type of its first operand.
    returns: fn(&DataType) -> DataType,
    body: Body,
}

type Body = fn(&[ArrayRef]) -> Result<ArrayRef>;

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let function = |name, returns, body| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(ScalarUDF::from(Function { name, signature, returns, body }))
    };
    let (local, instant) =
        (|_: &_| data_type(&Kind::Local(6)), |_: &_| data_type(&Kind::Instant(6)));
    [
        function("pg_float", DataType::clone, float),
        function("pg_wide", wider, wide),
        function("pg_unhex", |_| DataType::BinaryView, unhex),
        function("pg_spelling", |_| DataType::Utf8View, spelling),
        function("pg_has", |_| DataType::Boolean, has),
        function("pg_first", item_type, first),
        function("pg_entry", item_type, entry),
        function("pg_percentile", |_| DataType::Float64, percentile),
        function("pg_local", local, clocks::local),
        function("pg_shift", local, clocks::shift),
        function("pg_instant", instant, clocks::instant),
        function("pg_parse_instant", instant, clocks::parse_instant),
        function("pg_hour", instant, clocks::hour),
    ]
    .into_iter()
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok((self.returns)(&operands[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = (self.body)(&ColumnarValue::values_to_arrays(&call.args)?)?;
        Ok(match call.args.iter().all(|it| matches!(it, ColumnarValue::Scalar(_))) {
            true => ScalarValue::try_from_array(&result, 0)?.into(),
            false => result.into(),
        })
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// With one zero and one NaN.
fn float(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let own = &operands[0];
    Ok(match (own.as_primitive_opt::<Float32Type>(), own.as_primitive_opt::<Float64Type>()) {
        (Some(own), _) => Arc::new(
            own.unary::<_, Float32Type>(|it| if it.is_nan() { f32::NAN } else { it + 0.0 }),
        ),
        (_, Some(own)) => Arc::new(
            own.unary::<_, Float64Type>(|it| if it.is_nan() { f64::NAN } else { it + 0.0 }),
        ),
        _ => own.clone(),
    })
}

fn wider(own: &DataType) -> DataType {
    match own {
        DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
            DataType::Decimal256(60, *scale)
        }
        _ => DataType::Decimal128(28, 0),
    }
}

fn wide(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let (own, wider) = (&operands[0], wider(operands[0].data_type()));
    Ok(match own.as_primitive_opt::<Int64Type>() {
        // Arrow's cast would check each value.
        Some(own) => Arc::new(own.unary::<_, Decimal128Type>(i128::from).with_data_type(wider)),
        None => cast(own, &wider)?,
    })
}

fn unhex(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let digits = cast(&operands[0], &DataType::Utf8)?;
    let bytes = digits.as_string::<i32>().iter().map(|it| hex::decode(it?).ok());
    Ok(Arc::new(bytes.collect::<BinaryViewArray>()))
}

fn spelling(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let own = &operands[0];
    let kind = kind(&Field::new("", own.data_type().clone(), true));
    let kind = kind.ok_or_else(|| exec_datafusion_err!("a value has no spelling"))?;
    let texts = (0..own.len()).map(|row| datum(own, row, &kind).spell(&kind, &TimeZone::UTC));
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

/// As `= ANY`: NULL where it is not found among items of which one is NULL.
fn has(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = operands[0].as_list::<i32>();
    let (items, wanted) =
        (float(&[lists.values().clone()])?, cast(&operands[1], &lists.value_type())?);
    let compare =
        make_comparator(&items, &float(std::slice::from_ref(&wanted))?, SortOptions::default())?;
    let verdict = |(row, ends): (usize, &[i32; 2])| {
        let mut places = ends[0] as usize..ends[1] as usize;
        match places.clone().any(|at| items.is_valid(at) && compare(at, row).is_eq()) {
            _ if lists.is_null(row) || wanted.is_null(row) && !places.is_empty() => None,
            false if places.any(|at| items.is_null(at)) => None,
            found => Some(found),
        }
    };
    Ok(Arc::new(lists.offsets().array_windows().enumerate().map(verdict).collect::<BooleanArray>()))
}

/// Of a list's items, or of a map's values.
fn item_type(own: &DataType) -> DataType {
    match own {
        DataType::List(item) => item.data_type().clone(),
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            pair[1].data_type().clone()
        }
        _ => DataType::Null,
    }
}

fn first(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = operands[0].as_list::<i32>();
    let places =
        lists.offsets().array_windows().map(|[start, end]| (start < end).then_some(*start));
    Ok(take(lists.values(), &places.collect::<Int32Array>(), None)?)
}

fn entry(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let maps = operands[0].as_map();
    let compare = make_comparator(
        maps.keys(),
        &cast(&operands[1], maps.key_type())?,
        SortOptions::default(),
    )?;
    let place = |(row, [start, end]): (usize, &[i32; 2])| {
        (*start..*end).find(|at| maps.is_valid(row) && compare(*at as usize, row).is_eq())
    };
    let places: Int32Array = maps.offsets().array_windows().enumerate().map(place).collect();
    Ok(take(maps.values(), &places, None)?)
}

/// Of a list of doubles, a share, and whether to interpolate.
fn percentile(operands: &[ArrayRef]) -> Result<ArrayRef> {
    let (shares, interpolates) =
        (operands[1].as_primitive::<Float64Type>(), operands[2].as_boolean());
    let found = |(row, list): (usize, Option<ArrayRef>)| {
        let mut values: Vec<_> = list?.as_primitive::<Float64Type>().iter().flatten().collect();
        values.sort_unstable_by(f64::total_cmp);
        let (share, last) = (shares.value(row), values.len().checked_sub(1)?);
        let place = match interpolates.value(row) {
            true => share * last as f64,
            false => (share * values.len() as f64).ceil().max(1.0) - 1.0,
        };
        let (low, high) = (values.get(place.floor() as usize)?, values.get(place.ceil() as usize)?);
        Some(if low == high { *low } else { low + (high - low) * place.fract() })
    };
    Ok(Arc::new(
        operands[0].as_list::<i32>().iter().enumerate().map(found).collect::<Float64Array>(),
    ))
}
