package cli

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"kubeferry.dev/kubeferry/internal/kube/watchdog"
)

func bindWatchSilence(flags *pflag.FlagSet, timeout *time.Duration) {
	*timeout = watchdog.DefaultTimeout
	flags.Var((*silenceFlag)(timeout), "watch-silence-timeout", "how long a watch may say nothing before it is replaced; a healthy server speaks once a minute")
}

// silenceFlag is a duration of at least watchdog.MinTimeout.
type silenceFlag time.Duration

func (*silenceFlag) Type() string { return "duration" }

func (s *silenceFlag) String() string { return time.Duration(*s).String() }

func (s *silenceFlag) Set(text string) error {
	timeout, err := time.ParseDuration(text)
	if err != nil {
		return err
	}
	if timeout < watchdog.MinTimeout {
		return fmt.Errorf("it must be at least %s", watchdog.MinTimeout)
	}
	*s = silenceFlag(timeout)
	return nil
}
