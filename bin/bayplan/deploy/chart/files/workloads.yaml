# Where Kubernetes' own workloads keep their pod templates. admission.identity.extraWorkloads adds to these.
- {group: "", resource: replicationcontrollers, templates: [spec.template]}
- {group: apps, resource: daemonsets, templates: [spec.template]}
- {group: apps, resource: deployments, templates: [spec.template]}
- {group: apps, resource: replicasets, templates: [spec.template]}
- {group: apps, resource: statefulsets, templates: [spec.template]}
- {group: batch, resource: cronjobs, templates: [spec.jobTemplate.spec.template]}
- {group: batch, resource: jobs, templates: [spec.template]}
