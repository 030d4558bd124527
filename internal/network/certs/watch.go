package certs

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// checkInterval is the least time between two reads of the files.
const checkInterval = 100 * time.Millisecond

// Watched is a value that is loaded from certificate files, and reloaded when they change.
//
// It has no goroutine: [Watched.Get] reads the files by name and compares their content.
// So it detects a change even if size and time stay the same, or if a symbolic link is replaced.
type Watched[T any] struct {
	log     *slog.Logger
	load    func() (T, error)
	files   []string
	current atomic.Pointer[T]

	// mu is held during a check, and guards the fields below.
	mu        sync.Mutex
	checkedAt time.Time
	// seen is the fingerprint of the files at the last load, whether that worked or not.
	seen string
}

// WatchAuthorities is [Watch] for a file of [Authorities].
func WatchAuthorities(log *slog.Logger, file string) (*Watched[*x509.CertPool], error) {
	return Watch(log, func() (*x509.CertPool, error) { return Authorities(file) }, file)
}

// Watch calls load, and again whenever one of the files has changed. Empty names are ignored.
// Only the first load's error is returned. A later one is logged, and the last good value stays in use.
func Watch[T any](log *slog.Logger, load func() (T, error), files ...string) (*Watched[T], error) {
	w := &Watched[T]{log: log, load: load, checkedAt: time.Now()}
	w.files = slices.DeleteFunc(slices.Clone(files), func(file string) bool { return file == "" })
	if slices.ContainsFunc(w.files, isPipe) {
		// A second read would block, or give nothing.
		w.files = nil
	}
	if err := w.reload(w.fingerprint()); err != nil {
		return nil, err
	}
	return w, nil
}

// Get returns the value for the files as they are now, or else the last good one.
// It does not wait for another caller's check, so a slow disk delays only one caller.
func (w *Watched[T]) Get() T {
	if len(w.files) > 0 && w.mu.TryLock() {
		w.check()
		w.mu.Unlock()
	}
	return *w.current.Load()
}

func (w *Watched[T]) check() {
	if time.Since(w.checkedAt) < checkInterval {
		return
	}
	w.checkedAt = time.Now()
	fingerprint := w.fingerprint()
	if fingerprint == w.seen {
		return
	}
	files := strings.Join(w.files, ", ")
	if err := w.reload(fingerprint); err != nil {
		w.log.Warn("the changed certificate files cannot be used, so the previous ones stay in use",
			"event", "certificate.refused", "files", files, "error", err)
		return
	}
	w.log.Info("the changed certificate files are in use", "event", "certificate.reloaded", "files", files)
}

// reload loads the files, which had the given fingerprint just before.
func (w *Watched[T]) reload(fingerprint string) error {
	w.seen = fingerprint
	value, err := w.load()
	if err != nil {
		// If the files were replaced between reading the certificate and its key, the two do not match. Try again.
		w.seen = w.fingerprint()
		if w.seen != fingerprint {
			value, err = w.load()
		}
	}
	if err != nil {
		return err
	}
	w.current.Store(&value)
	return nil
}

// fingerprint returns a text that changes when a file's content changes, or when it becomes readable or unreadable.
func (w *Watched[T]) fingerprint() string {
	var all strings.Builder
	for _, file := range w.files {
		content, err := os.ReadFile(file)
		fmt.Fprintf(&all, "%x %v\n", sha256.Sum256(content), err)
	}
	return all.String()
}

func isPipe(file string) bool {
	info, err := os.Stat(file)
	return err == nil && !info.Mode().IsRegular()
}

// Server returns a TLS configuration that presents the current certificate to each new connection.
func Server(log *slog.Logger, certFile, keyFile string) (*tls.Config, error) {
	pair, err := Watch(log, func() (*tls.Config, error) { return Pair(certFile, keyFile) }, certFile, keyFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair.Get().Certificates[0], nil },
	}, nil
}
