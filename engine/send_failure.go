package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
)

// A SendError is a failed send to a synchronous queue that had called a destination.
type SendError struct {
	error
	// Took are the destinations that took the message, and MayHaveTaken those that may have.
	Took, MayHaveTaken []string
}

func (e SendError) Unwrap() error { return e.error }

// sendFailure words a verdict's error.
func sendFailure(verdict error) error {
	kind := kindOf(verdict, ErrUnavailable)
	reach, reached := errors.AsType[queue.ReachError](verdict)
	if !reached {
		return refuse(kind, "%v", verdict)
	}
	text := verdict.Error()
	if len(reach.Took) > 0 {
		text = fmt.Sprintf("%s. It had already been taken by %s", strings.TrimSuffix(text, "."), strings.Join(reach.Took, " and "))
	}
	if len(reach.MayHaveTaken) > 0 {
		text = fmt.Sprintf("%s. It may have been taken by %s", strings.TrimSuffix(text, "."), strings.Join(reach.MayHaveTaken, " and "))
	}
	return SendError{refuse(kind, "%s", text), reach.Took, reach.MayHaveTaken}
}

// contentDigest tells a corrected message from a repeat. It leaves out the trace, which a repeat may start anew.
func contentDigest(m *devices.Message) string {
	meta := maps.Clone(m.Meta)
	delete(meta, devices.TraceParent)
	delete(meta, devices.TraceState)
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %s\n", m.Key, record.EncodeMeta(meta))
	digest.Write(m.Body())
	return hex.EncodeToString(digest.Sum(nil))
}
