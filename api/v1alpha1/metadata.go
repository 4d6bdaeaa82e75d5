package v1alpha1

// Prefix starts the key of every label and annotation of kubeferry's.
const Prefix = Group + "/"

// Ownership markers, which every output carries.
const (
	// LabelInstallation holds the --instance-id of the installation that owns the output.
	LabelInstallation = Prefix + "installation"
	// LabelOutput says what sort of output this is.
	LabelOutput = Prefix + "output"
	// AnnotationOwner names the rule that wants the output, as kind/namespace/name.
	AnnotationOwner = Prefix + "owner"
	// AnnotationSource names the object that the output was made from, as namespace/name.
	AnnotationSource = Prefix + "source"
	// AnnotationWritten records, as JSON, which fields kubeferry wrote and what becomes of the output once it is unwanted.
	AnnotationWritten = Prefix + "written"
	// AnnotationDeleteAfter holds the end of an unwanted output's grace period, in RFC 3339.
	AnnotationDeleteAfter = Prefix + "delete-after"
)

// Values of LabelOutput.
const (
	OutputCluster = "cluster"
	OutputCopy    = "copy"
	// OutputPlaceholder is a user's own object that kubeferry fills, and never deletes.
	OutputPlaceholder = "placeholder"
	// OutputToken is the Secret of a ServiceAccountImport.
	OutputToken = "token"
	// OutputDownSynced is an object on an edge that came from its upstream, and OutputUpSynced the reverse.
	OutputDownSynced = "downsynced"
	OutputUpSynced   = "upsynced"
)

// Annotations on the cluster Secrets that a SecretSynchronizer writes.
const (
	// AnnotationIncarnation starts at 1, and goes up by one each time the cluster is recreated.
	AnnotationIncarnation = Prefix + "incarnation"
	// AnnotationRegistration records, as JSON, the cluster's first name and what identifies this incarnation.
	AnnotationRegistration = Prefix + "registration"
)

// Markers on the account and the bindings that mode ServiceAccount makes in a registered cluster.
const (
	// LabelAccount identifies the service account that a binding was made for.
	LabelAccount = Prefix + "account"
	// AnnotationGrantedFor records on the account, as JSON, its rights and the registrations that rely on them.
	AnnotationGrantedFor = Prefix + "granted-for"
)

// LabelAggregateToOwners lets the operator read more kinds of owner, when it is "true" on a ClusterRole.
const LabelAggregateToOwners = Prefix + "aggregate-to-owners"

// Metadata that users set.
const (
	// AnnotationAcceptFrom, on a namespace or a cluster Secret, lists patterns of the namespaces whose rules may write there.
	AnnotationAcceptFrom = Prefix + "accept-from"
	// AnnotationAllowImports, on a cluster Secret, lists who may import which of its accounts: <namespace>=<remote namespace>/<account>, as patterns.
	AnnotationAllowImports = Prefix + "allow-imports"
	// LabelRestartOnChange, set to "true" on a workload, has it restarted when the data of a copy that it uses changes.
	LabelRestartOnChange = Prefix + "restart-on-change"
)

// AnnotationRestartedFor names, on a pod template, the version of the copy that caused the last restart.
const AnnotationRestartedFor = Prefix + "restarted-for"

// The prefixes of the older tools' annotations, which --annotations turns on.
const (
	PrefixMittwald  = "replicator.v1.mittwald.de/"
	PrefixKubed     = "kubed.appscode.com/"
	PrefixReflector = "reflector.v1.k8s.emberstack.com/"
)

// Annotations that a ServiceAccountImport leads to.
const (
	// AnnotationImport records on its Secret, as JSON, what the token was minted from and what has yet to be revoked.
	AnnotationImport = Prefix + "import"
	// AnnotationImportedBy names, on an anchor, the installation and the import whose tokens are bound to it.
	AnnotationImportedBy = Prefix + "imported-by"
)
