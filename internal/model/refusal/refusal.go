// Package refusal gives errors a reason, so that one value can become a
// condition, an Event and a line of `kubeferry explain`.
package refusal

import (
	"errors"
	"fmt"
	"time"

	"kubeferry.dev/kubeferry/api/v1alpha1"
)

// Error says why something was not done. Its message names the object, the
// cause and the remedy, and never holds a secret value.
type Error struct {
	Reason  v1alpha1.Reason
	Message string
	// RetryAt, if set, is when the refusal ends. No watch reports that.
	RetryAt time.Time
}

func (e *Error) Error() string { return e.Message }

// New returns an Error with a formatted message.
func New(reason v1alpha1.Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ReasonOf returns the reason of the first Error in err's chain. Any other
// error is a plain failure, which trying again may mend.
func ReasonOf(err error) v1alpha1.Reason {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Reason
	}
	return v1alpha1.ReasonFailed
}

// RetryAt returns the RetryAt of the first Error in err's chain, or the zero time.
func RetryAt(err error) time.Time {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.RetryAt
	}
	return time.Time{}
}

// Is reports whether err is not nil, and has that reason.
func Is(err error, reason v1alpha1.Reason) bool {
	return err != nil && ReasonOf(err) == reason
}
