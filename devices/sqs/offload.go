package sqs

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// leastSizeLimit is the lowest MaximumMessageSize that a queue can have.
	leastSizeLimit = 1024
	// maxSpareObjects bounds the unused objects whose keys a device remembers.
	maxSpareObjects = 10_000
)

// offload makes the parcel's message a pointer to S3. The object is stored just before the pointer is sent.
//
// Amazon's Java client deletes an object with its message, so two messages must never point to the
// same one. A try that may reach SQS therefore has its own object. A FIFO queue still drops a repeat, by its dedup id.
func (s *sender) offload(p *parcel) {
	body := p.message.Body()
	hash := sha256.New()
	hash.Write([]byte(p.message.IdempotencyKey))
	hash.Write(body)
	p.fingerprint = string(hash.Sum(nil))
	name := p.fingerprint // a rehearsal gives the same result each time
	if s.outside == nil {
		name = s.spares.takeOrNew(p.fingerprint)
	}
	p.objectName = name
	p.object = &pointer{Bucket: s.config.S3Bucket, Key: fmt.Sprintf("%s%x", s.config.S3Prefix, name)}
	p.body = p.object.encode()
	p.attributes[sizeAttribute] = toAttribute(devices.Number(strconv.Itoa(len(body))))
}

// offloadComposed is [sender.offload] for a parcel that has its trace, which may have taken the pointer's attribute.
func (s *sender) offloadComposed(p *parcel) {
	p.dropTrace()
	s.offload(p)
	s.config.addTrace(p)
}

// mayFitAsPointer reports whether a parcel that SQS has refused may be above the queue's own size limit, and can go by S3.
// Trying needs no permission to read the queue's attributes, and covers a proxy's limit too.
func (s *sender) mayFitAsPointer(p *parcel, err error) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && f.class == badMessage && f.code != "InvalidMessageContents" &&
		s.config.S3Bucket != "" && p.object == nil && p.size() > leastSizeLimit
}

// spareObjects has the names of objects that no message in SQS points to, by the fingerprint of
// their delivery and body. The next try uses the same one, so an outage does not fill the bucket.
type spareObjects struct {
	mu    sync.Mutex
	names map[string]string
}

func (s *spareObjects) takeOrNew(fingerprint string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, ok := s.names[fingerprint]; ok {
		delete(s.names, fingerprint)
		return name
	}
	name := make([]byte, sha256.Size)
	rand.Read(name)
	return string(name)
}

func (s *spareObjects) put(fingerprint, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil || len(s.names) == maxSpareObjects {
		s.names = map[string]string{}
	}
	s.names[fingerprint] = name
}

// A sizeLimit is the least size that a queue has lately refused, and then taken as a pointer.
type sizeLimit struct {
	mu    sync.Mutex
	size  int
	until time.Time
}

func (l *sizeLimit) learn(size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); size < l.size || now.After(l.until) {
		l.size, l.until = size, now.Add(settingsLife)
	}
}

func (l *sizeLimit) covers(size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return size >= l.size && time.Now().Before(l.until)
}
