package v1alpha1

// ConditionReady is the condition that every kind reports.
const ConditionReady = "Ready"

// Reason is the one-word cause in a condition, a status entry or an Event.
type Reason string

// Reasons that any kind may report.
const (
	// ReasonPending waits for something that is expected to come, such as a source's data.
	ReasonPending Reason = "Pending"
	// ReasonSuspended follows spec.suspend.
	ReasonSuspended Reason = "Suspended"
	// ReasonInvalidSpec is a fault that the API server cannot see, such as a broken template.
	ReasonInvalidSpec Reason = "InvalidSpec"
	// ReasonNotAllowed is a refusal by the trust rules.
	ReasonNotAllowed Reason = "NotAllowed"
	// ReasonNotWatched needs something outside --watch-namespaces.
	ReasonNotWatched Reason = "NotWatched"
	// ReasonConflict means that someone else's object stands where an output should go.
	ReasonConflict Reason = "Conflict"
	// ReasonNamespaceMissing means that an output's namespace does not exist, or is being deleted.
	ReasonNamespaceMissing Reason = "NamespaceMissing"
	// ReasonSourceGone means that an output has outlived its source.
	ReasonSourceGone Reason = "SourceGone"
	// ReasonUnreachable means that a cluster does not answer, or refuses the credential.
	ReasonUnreachable Reason = "Unreachable"
	// ReasonFailed is a request that failed and will be tried again.
	ReasonFailed Reason = "Failed"
)

// Reasons of a SecretSynchronizer.
const (
	// ReasonRegistered means that the cluster Secret is up to date.
	ReasonRegistered Reason = "Registered"
	// ReasonNoSources means that no Secret holds a kubeconfig where the spec looks. That is no problem.
	ReasonNoSources Reason = "NoSources"
	// ReasonInvalidKubeconfig is a kubeconfig that is malformed, cut off or over a limit.
	ReasonInvalidKubeconfig Reason = "InvalidKubeconfig"
	// ReasonNoCredentials is a kubeconfig whose user has nothing to log in with.
	ReasonNoCredentials Reason = "NoCredentials"
	// ReasonCredentialsExpired means that the copied credential has run out.
	ReasonCredentialsExpired Reason = "CredentialsExpired"
	// ReasonOwnerUnreadable means that a template needs the source's owner, which cannot be read.
	ReasonOwnerUnreadable Reason = "OwnerUnreadable"
	// ReasonUnsafeKubeconfig is a kubeconfig that would run a program, open a file or allow interception.
	ReasonUnsafeKubeconfig Reason = "UnsafeKubeconfig"
	// ReasonNameConflict means that another cluster has the name.
	ReasonNameConflict Reason = "NameConflict"
	// ReasonDuplicateServer means that another cluster Secret has the server.
	ReasonDuplicateServer Reason = "DuplicateServer"
	// ReasonRenameRefused means that the cluster keeps a name that the spec no longer gives it.
	ReasonRenameRefused Reason = "RenameRefused"
	// ReasonInvalidTemplate is a template that fails, or gives an unusable value, for one source.
	ReasonInvalidTemplate Reason = "InvalidTemplate"
)

// Reasons of replication.
const (
	// ReasonReplicated means that the copy is up to date.
	ReasonReplicated Reason = "Replicated"
	// ReasonGranted means that a grant is in force.
	ReasonGranted Reason = "Granted"
	// ReasonUnknownCluster means that the fleet has no cluster of a name.
	ReasonUnknownCluster Reason = "UnknownCluster"
	// ReasonKeyMissing means that a target asks for a key that the source lacks.
	ReasonKeyMissing Reason = "KeyMissing"
)

// ReasonImported means that a ServiceAccountImport has its token.
const ReasonImported Reason = "Imported"

// ReasonSynced means that an edge has all that its EdgeSyncConfig lists.
const ReasonSynced Reason = "Synced"

// Reasons that only Events carry.
const (
	// ReasonClusterRecreated announces a new incarnation of a registered cluster.
	ReasonClusterRecreated Reason = "ClusterRecreated"
	// ReasonRedeployed says that Argo CD was told to look at a recreated cluster's Applications.
	ReasonRedeployed Reason = "Redeployed"
	// ReasonAdopted says that someone else's object was taken over.
	ReasonAdopted Reason = "Adopted"
	// ReasonRestarted says that a workload was restarted for a changed copy.
	ReasonRestarted Reason = "Restarted"
	// ReasonInvalidAnnotation warns of an older tool's annotation that is misspelt, or cannot work.
	ReasonInvalidAnnotation Reason = "InvalidAnnotation"
	// ReasonLeftover warns of an older tool's copy that no rule wants. It is not deleted.
	ReasonLeftover Reason = "Leftover"
	// ReasonNotRevoked warns that an import's token outlives its import or its grant, since its anchor cannot be deleted.
	ReasonNotRevoked Reason = "NotRevoked"
	// ReasonDeleted says that an output was deleted.
	ReasonDeleted Reason = "Deleted"
)
