package cloudauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
)

var (
	errTimeout     = errors.New("its token service does not answer in time; check the network between the operator and it")
	errUnreachable = errors.New("its token service cannot be reached; check the operator's DNS, proxy, trusted CAs and network policies")
)

// errorCode matches a cloud's error codes, and never a token or request ID.
var errorCode = regexp.MustCompile(`^([A-Za-z_.]{1,50}|AADSTS\d{1,10})$`)

// serviceError describes an error response of a token service. An SDK's own error is never passed on: it
// holds request IDs and times, which would rewrite a status at each try, and may quote a credential.
func serviceError(status int, code, remedy string) error {
	answer := fmt.Sprintf("status %d", status)
	if errorCode.MatchString(code) {
		answer += ", " + code
	}
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return fmt.Errorf("its token service is overloaded or failing (%s); wait for it to recover", answer)
	}
	return fmt.Errorf("its token service refuses (%s); %s", answer, remedy)
}

// recordingTransport puts one fetch's deadline on every request, and records how the
// last request ended, because Google's and Azure's SDKs return that only as text.
type recordingTransport struct {
	ctx         context.Context
	status      int
	unreachable bool
}

func (e *recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(req.WithContext(e.ctx))
	if e.unreachable = err != nil; err == nil {
		e.status = reply.StatusCode
	}
	return reply, err
}

// describe rewords an SDK's error. code is a pattern whose first group finds the cloud's error code in the error's text.
func (e *recordingTransport) describe(err error, code *regexp.Regexp, remedy string) error {
	switch {
	case e.unreachable:
		return errUnreachable
	case e.status < http.StatusBadRequest:
		return errors.New("the operator's identity there is unusable; " + remedy)
	}
	if match := code.FindStringSubmatch(err.Error()); match != nil {
		return serviceError(e.status, match[1], remedy)
	}
	return serviceError(e.status, "", remedy)
}
