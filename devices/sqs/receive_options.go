package sqs

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// ReceiveOptions holds the settings that sqs-listen and sqs-receive share.
type ReceiveOptions struct {
	Wait              time.Duration  `yaml:"wait" doc:"How long one receive waits for messages, from 1s to 20s. A stop or a reload of sqs-listen waits for the current receive, because SQS can hide messages for an abandoned one."`
	FailureVisibility *time.Duration `yaml:"failure_visibility" doc:"How long a message that failed or was refused stays hidden, from 0s to 12h. By default it is 1s, doubling with each receive up to 30s."`
	ErrorOption
	PayloadOptions
}

// receiveProblems checks these settings and the device's visibility time-out,
// which may be zero for unset.
func (r ReceiveOptions) receiveProblems(visibility time.Duration) problems {
	p := r.payloadProblems()
	p.checkSeconds("wait", r.Wait, minWait, maxWait)
	if visibility != 0 {
		p.checkSeconds("visibility", visibility, time.Second, maxVisibility)
	}
	if r.FailureVisibility != nil {
		p.checkSeconds("failure_visibility", *r.FailureVisibility, 0, maxVisibility)
	}
	return p
}

const (
	minWait       = time.Second
	defaultWait   = 5 * time.Second
	maxWait       = 20 * time.Second
	maxVisibility = 12 * time.Hour
	// fallbackVisibility is used if the queue's own visibility time-out is zero
	// or cannot be read.
	fallbackVisibility = 30 * time.Second
	// maxEmitBytes limits the bodies in one emit. A receive can exceed it only
	// with bodies from S3.
	maxEmitBytes = 10 * devices.MB
)
