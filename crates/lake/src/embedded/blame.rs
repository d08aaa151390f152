//! Names the file in which decoding has failed, which DataFusion's errors do not, and weighs
//! each batch that is decoded.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::ParquetSource;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures_util::StreamExt;

use super::query::data_exception;
use super::reader::{Meter, Readers};

type Plan = Arc<dyn ExecutionPlan>;

/// Goes around each scan once the plan is optimised, so that it is in no rule's way.
pub(super) fn around_scans(plan: Plan, meter: &Meter) -> Result<Plan> {
    let wrap = |scan: Plan| {
        let source = scan
            .downcast_ref::<DataSourceExec>()
            .and_then(|it| it.downcast_to_file_source::<ParquetSource>());
        Ok(
            match source
                .and_then(|(_, source)| meter.readers(source.parquet_file_reader_factory()?))
            {
                Some(readers) => Transformed::yes(Arc::new(Blame { scan, readers }) as Plan),
                None => Transformed::no(scan),
            },
        )
    };
    Ok(plan.transform_up(wrap)?.data)
}

#[derive(Debug)]
struct Blame {
    scan: Plan,
    readers: Arc<Readers>,
}

impl DisplayAs for Blame {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Blame {
    fn name(&self) -> &str {
        "Blame"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.scan.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.scan]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { scan: children.swap_remove(0), readers: self.readers.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (readers, meter) = (self.readers.clone(), self.readers.meter.clone());
        let blame = move |error: DataFusionError| {
            // A scan also evaluates the expressions that were pushed down to it.
            let (cause, file) = (
                error.find_root().message().into_owned(),
                readers.current.lock().get(&partition).cloned(),
            );
            match file.filter(|_| data_exception(&cause).is_none()) {
                Some(file) => readers.meter.fail(file.found.object.corrupt(cause)),
                None => error,
            }
        };
        let malformed = |_| Err(DataFusionError::Execution("its data is malformed".into()));
        let batches = AssertUnwindSafe(self.scan.execute(partition, context)?).catch_unwind();
        let batches = batches.map(move |batch| {
            let batch = batch.unwrap_or_else(malformed).map_err(&blame)?;
            meter.check_batch(&batch).map(|()| batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
