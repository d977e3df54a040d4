//! Bayplan with one more plugin, which keeps a pod off the nodes whose GPUs are too small for it.

use bayplan::framework::model::Extractor;
use bayplan::framework::plugin::{Context, Dependency, Extensions, Filter, Plugin, Status, Verdict};
use bayplan::framework::snapshot::NodeView;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Arguments {
    /// What the driver keeps for itself on each GPU.
    reserved_mib: u64,
}

struct GpuMemory {
    needed: Extractor<u64>,
    offered: Extractor<u64>,
    reserved_mib: u64,
}

impl Plugin for GpuMemory {
    const NAME: &'static str = "GpuMemory";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.filter().reads_pod(&self.needed).reads_node(&self.offered);
    }
}

impl Filter for GpuMemory {
    fn filter(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Verdict {
        let Some(&needed) = self.needed.get(&cx.pod.shape.extracted) else { return Ok(()) };
        match self.offered.get(&node.extracted) {
            Some(offered) if offered.saturating_sub(self.reserved_mib) >= needed => Ok(()),
            _ => Err(Status::unresolvable("node(s) had too little GPU memory")),
        }
    }

    fn filter_depends_on(&self, _: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
    }
}

fn main() -> std::process::ExitCode {
    let mut registry = bayplan::registry();
    registry.register_with(|Arguments { reserved_mib }, _| {
        let needed = Extractor::annotation("example.com/gpu-memory-mib");
        Ok(GpuMemory { needed, offered: Extractor::label("nvidia.com/gpu.memory"), reserved_mib })
    });
    bayplan::main(registry)
}
