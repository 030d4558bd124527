package operate

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/record"
)

// A SendError is a failed send to a synchronous queue that had called a destination.
type SendError struct {
	error
	// Took are the destinations that took the message, and MayHaveTaken those that may have.
	Took, MayHaveTaken []string
}

// Unwrap returns the error that has the kind and the text.
func (e SendError) Unwrap() error { return e.error }

// sendFailure turns a verdict's error into one for the sender, which names the destinations that were reached.
func sendFailure(verdict error) error {
	kind := errs.KindOf(verdict, errs.ErrUnavailable)
	reach, reached := errors.AsType[queue.DeliveryError](verdict)
	if !reached {
		return errs.New(kind, "%v", verdict)
	}
	text := verdict.Error()
	if len(reach.Accepted) > 0 {
		text = fmt.Sprintf("%s. It had already been taken by %s", strings.TrimSuffix(text, "."), strings.Join(reach.Accepted, " and "))
	}
	if len(reach.MayHaveAccepted) > 0 {
		text = fmt.Sprintf("%s. It may have been taken by %s", strings.TrimSuffix(text, "."), strings.Join(reach.MayHaveAccepted, " and "))
	}
	return SendError{error: errs.New(kind, "%s", text), Took: reach.Accepted, MayHaveTaken: reach.MayHaveAccepted}
}

// contentDigest distinguishes a corrected message from a repeat. It leaves out the trace, since a repeat may have a new one.
func contentDigest(m *devices.Message) string {
	meta := maps.Clone(m.Meta)
	delete(meta, devices.TraceParent)
	delete(meta, devices.TraceState)
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %s\n", m.Key, record.EncodeMeta(meta))
	digest.Write(m.Body())
	return hex.EncodeToString(digest.Sum(nil))
}
