package change

import (
	"time"

	"kubeferry.dev/kubeferry/internal/model/ownership"
)

const (
	// RestoreWait is the least time that a restored output waits for the rest of its backup.
	RestoreWait = time.Hour
	// clockTolerance allows for a slow request, and for an API server whose clock is ahead of the
	// operator's. With a larger difference a new output looks restored, and is only kept longer.
	clockTolerance = 5 * time.Second
)

// Restored reports whether an object was created later than its markers say that it was last written. kubeferry writes
// the markers as it creates an output, so someone else has created this object again, as a restore from a backup does.
func Restored(mark ownership.Mark, created time.Time) bool {
	return !mark.At.IsZero() && created.After(mark.At.Add(clockTolerance))
}

// AwaitRestore handles an output that was restored from a backup before its rule, source or grant. It returns the
// change that keeps the output while it waits for them, or false if the output was not restored or the wait is over.
// Do not call it if the operator has seen the missing object together with this output: someone has then deleted that object.
//
// created is the output's creationTimestamp or, for an output in another cluster, that of something restored on the hub.
// The change's Mark.DeleteAfter is the end of the wait: decide again then. The recorded deletion policy stays as it is.
func (p Planner) AwaitRestore(existing Object, created time.Time, cause Cause) (Change, bool) {
	mark, _ := ownership.Read(existing)
	if !Restored(mark, created) {
		return Change{}, false
	}
	deadline, earliest := mark.DeleteAfter, created.Add(RestoreWait)
	if deadline.Before(earliest) {
		// The wait starts now: there is no deadline yet, or only one that came with the backup.
		deadline = ceilSecond(p.Now.Add(max(RestoreWait, mark.Grace.Duration)))
	}
	if deadline.Before(earliest) {
		deadline = ceilSecond(earliest) // The server's clock is ahead of the operator's.
	}
	if !deadline.After(p.Now) {
		return Change{}, false
	}
	c := p.recordDeletion(existing, mark.Deletion, deadline, time.Time{})
	c.Cause = cause
	return c, true
}
