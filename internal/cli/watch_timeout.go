package cli

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"kubeferry.dev/kubeferry/internal/kube/watchdog"
)

func bindWatchTimeoutFlag(flags *pflag.FlagSet, timeout *time.Duration) {
	*timeout = watchdog.DefaultTimeout
	flags.Var((*watchTimeoutFlag)(timeout), "watch-silence-timeout", "how long a watch may receive no data before it is restarted; a healthy server sends a bookmark every minute")
}

// watchTimeoutFlag is a duration of at least watchdog.MinTimeout.
type watchTimeoutFlag time.Duration

func (*watchTimeoutFlag) Type() string { return "duration" }

func (s *watchTimeoutFlag) String() string { return time.Duration(*s).String() }

func (s *watchTimeoutFlag) Set(text string) error {
	timeout, err := time.ParseDuration(text)
	if err != nil {
		return err
	}
	if timeout < watchdog.MinTimeout {
		return fmt.Errorf("it must be at least %s", watchdog.MinTimeout)
	}
	*s = watchTimeoutFlag(timeout)
	return nil
}
