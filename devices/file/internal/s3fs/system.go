// Package s3fs is a [filesys.Remote] on an S3 bucket.
//
// A folder is a prefix that ends in a slash. S3 cannot rename, so a move is a copy and a delete (move.go).
// Every read, copy and delete names the ETag that it expects, so none acts on an object that has been replaced.
//
// The package starts no goroutines. System.mu guards the session, and is locked while the AWS settings are loaded.
package s3fs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
)

const (
	maxKeyLength = 1024
	// The lowest speeds that a time-out allows for, in bytes per second.
	minUploadSpeed = 32 << 10
	minCopySpeed   = 4 << 20
	// deliveryEntry is the metadata that says which delivery wrote an object.
	deliveryEntry = "sluice-delivery"
)

// Settings say where the bucket is, and which credentials to use.
type Settings struct {
	Endpoint string `yaml:"endpoint" doc:"For S3: the URL of a server to use in place of AWS. The default is AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL or the profile's endpoint."`
	Region   string `yaml:"region" doc:"For S3: the bucket's region. The default is AWS_REGION or the profile's, and then us-east-1 if there is a custom endpoint."`
	awsconfig.Identity
}

// Problems returns the mistakes in the settings. key is the setting that has the URL.
func Problems(s Settings, key, bucket string) []devices.Problem {
	return slices.Concat(
		devices.Require(awsconfig.IsBucket(bucket),
			"write the URL as s3://bucket/path, with no credentials in it; a bucket's name is "+awsconfig.BucketRule, key),
		awsconfig.EndpointProblems("endpoint", s.Endpoint),
		awsconfig.RegionProblems("region", s.Region),
		awsconfig.IdentityProblems(s.Identity),
	)
}

// A System is the access to one bucket.
type System struct {
	// SilenceTimeout limits a request, apart from the time for its data, and each wait for data in a download.
	SilenceTimeout time.Duration

	settings Settings
	bucket   string

	mu      sync.Mutex
	session awsconfig.Session
	api     *s3.Client // nil until the first call
}

// New returns a system that loads the AWS settings at its first use.
func New(bucket string, settings Settings) *System {
	return &System{SilenceTimeout: 30 * time.Second, settings: settings, bucket: bucket}
}

// Close implements [filesys.System]. A later call loads the AWS settings again.
func (s *System) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.api != nil {
		s.session.Transport.CloseIdleConnections()
		s.api = nil
	}
	return nil
}

// connect returns a client that has credentials.
func (s *System) connect(ctx context.Context) (*s3.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, s.SilenceTimeout)
	defer cancel()
	api, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := api.Options().Credentials.Retrieve(ctx); err != nil {
		_ = s.Close() // the SDK reads a credentials file only once
		return nil, errors.New(awsconfig.ExplainCredentials(err, s.settings.RoleARN))
	}
	return api, nil
}

func (s *System) client(ctx context.Context) (*s3.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.api != nil {
		return s.api, nil
	}
	session, err := awsconfig.Load(ctx, awsconfig.Options{
		Identity:     s.settings.Identity,
		Region:       s.settings.Region,
		RoleTimeout:  s.SilenceTimeout,
		ChooseRegion: s.chooseRegion,
	})
	if err != nil {
		return nil, err
	}
	s.session = session
	s.api = session.S3(s.settings.Endpoint, "")
	return s.api, nil
}

func (s *System) chooseRegion(found aws.Config) (string, error) {
	hasEndpoint := s.settings.Endpoint != "" || s3.NewFromConfig(found).Options().BaseEndpoint != nil
	if found.Region == "" && !hasEndpoint {
		return "", errors.New("no AWS region is set; set region or AWS_REGION")
	}
	return cmp.Or(found.Region, awsconfig.FallbackRegion), nil
}

// Open implements [filesys.System].
func (s *System) Open(ctx context.Context, prefix string) (filesys.Folder, error) {
	api, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &folder{ctx: ctx, system: s, api: api, prefix: prefix}, nil
}

// Put implements [filesys.Remote], with one request.
func (s *System) Put(ctx context.Context, u filesys.Upload) error {
	if len(u.Path) > maxKeyLength {
		return devices.Permanent(filesys.ErrNameTooLong)
	}
	api, err := s.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.SilenceTimeout+time.Duration(len(u.Body)/minUploadSpeed)*time.Second)
	defer cancel()
	delivery := digest(u.Delivery)
	if u.Unanswered && u.Delivery != "" {
		// After an error the object is written again, because the credentials may only allow writing.
		found, err := api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &u.Path})
		if err == nil && found.Metadata[deliveryEntry] == delivery {
			return nil
		}
	}

	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	_, err = api.PutObject(ctx, &s3.PutObjectInput{
		Bucket:   &s.bucket,
		Key:      &u.Path,
		Body:     bytes.NewReader(u.Body),
		Metadata: map[string]string{deliveryEntry: delivery},
	})
	if err == nil {
		return nil
	}
	f := s.toFault(err)
	switch {
	case f.class == noAnswer && sent.Load():
		return devices.Unanswered(fmt.Errorf("the upload got no answer: %w", f))
	case f.class == serverFailed:
		return devices.Doubtful(devices.Transient(f))
	case f.class == badObject:
		return devices.Permanent(f)
	case f.class == noAnswer, f.class == unavailable:
		return f
	}
	return devices.Doubtful(f)
}
