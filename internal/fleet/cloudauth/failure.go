package cloudauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
)

var (
	errSilent      = errors.New("its token service does not answer in time; check the network between the operator and it")
	errUnreachable = errors.New("its token service cannot be reached; check the operator's DNS, proxy, trusted CAs and network policies")
)

// errorCode is what a cloud's name for an error looks like, and no token or request ID does.
var errorCode = regexp.MustCompile(`^([A-Za-z_.]{1,50}|AADSTS\d{1,10})$`)

// failure words a token service's refusal. An SDK's own error is never passed on: it
// holds request IDs and times, which would rewrite a status at each try, and may quote a credential.
func failure(status int, code, remedy string) error {
	answer := fmt.Sprintf("status %d", status)
	if errorCode.MatchString(code) {
		answer += ", " + code
	}
	if status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return fmt.Errorf("its token service is overloaded or failing (%s); wait for it to recover", answer)
	}
	return fmt.Errorf("its token service refuses (%s); %s", answer, remedy)
}

// exchange is the transport of one fetch. It puts the fetch's deadline on every request
// and notes how the last one ended, since Google's and Azure's SDKs flatten that into text.
type exchange struct {
	ctx         context.Context
	status      int
	unreachable bool
}

func (e *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(req.WithContext(e.ctx))
	if e.unreachable = err != nil; err == nil {
		e.status = reply.StatusCode
	}
	return reply, err
}

// explain words err, in whose text the first group of code finds the cloud's name for it.
func (e *exchange) explain(err error, code *regexp.Regexp, remedy string) error {
	switch {
	case e.unreachable:
		return errUnreachable
	case e.status < http.StatusBadRequest:
		return errors.New("the operator's identity there is unusable; " + remedy)
	}
	if match := code.FindStringSubmatch(err.Error()); match != nil {
		return failure(e.status, match[1], remedy)
	}
	return failure(e.status, "", remedy)
}
