package v1alpha1

// Prefix starts the key of every label and annotation of kubeferry's.
const Prefix = Group + "/"

// Ownership markers, which every output carries.
const (
	// LabelInstallation holds the --instance-id of the installation that owns the output.
	LabelInstallation = Prefix + "installation"
	// LabelOutput says what sort of output this is: OutputCluster or OutputCopy.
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
)

// Annotations on the cluster Secrets that a SecretSynchronizer writes.
const (
	// AnnotationIncarnation starts at 1, and goes up by one each time the cluster is recreated.
	AnnotationIncarnation = Prefix + "incarnation"
	// AnnotationRegistration records, as JSON, the cluster's first name and what identifies this incarnation.
	AnnotationRegistration = Prefix + "registration"
)

// Markers on the bindings that mode ServiceAccount makes in a registered cluster.
const (
	// LabelAccount identifies the service account that a binding was made for.
	LabelAccount = Prefix + "account"
	// AnnotationGrantedFor names the installation and the Argo CD namespace that a binding serves.
	AnnotationGrantedFor = Prefix + "granted-for"
)

// LabelAggregateToOwners, set to "true" on a ClusterRole, lets the operator read more kinds of owner.
const LabelAggregateToOwners = Prefix + "aggregate-to-owners"
