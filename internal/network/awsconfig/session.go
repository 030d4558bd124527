package awsconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
)

const (
	// FallbackRegion signs requests to servers other than AWS, which ignore it.
	FallbackRegion = "us-east-1"
	// RenewalMargin is how long before they expire a role's credentials are renewed.
	RenewalMargin = time.Minute
	// idleConnections is above any likely number of lanes. With the SDK's default
	// of 10, additional lanes would open a new connection for each message.
	idleConnections    = 256
	defaultSessionName = "sluice"
)

// A Session is the SDK's configuration, with one set of credentials and one pool of HTTP connections.
// Its clients make each request once, and set no deadline.
type Session struct {
	Config    aws.Config
	Transport *http.Transport
}

// Options say how to load a [Session].
type Options struct {
	Identity Identity
	// Region overrides the region of the environment and the profile.
	Region string
	// ChooseRegion gets what the SDK has found, and returns the region to use.
	ChooseRegion func(found aws.Config) (string, error)
	// RoleTimeout limits a request for a role's credentials.
	RoleTimeout time.Duration
}

// Load reads the environment and the shared AWS files. It may use the network.
func Load(ctx context.Context, o Options) (Session, error) {
	// The SDK applies AWS_CA_BUNDLE only to its own type of HTTP client. So give
	// it such a client here, and take the transport from it afterwards.
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(awshttp.NewBuildableClient()),
		config.WithRegion(o.Region),
		config.WithSharedConfigProfile(o.Identity.Profile),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return Session{}, fmt.Errorf("the AWS settings cannot be loaded (%w); check the profile, and the AWS_ variables and files", err)
	}
	region, err := o.ChooseRegion(cfg)
	if err != nil {
		return Session{}, err
	}
	// A client adds the time-outs of the SDK's defaults mode to the transport.
	transport := sts.NewFromConfig(cfg).Options().HTTPClient.(*awshttp.BuildableClient).GetTransport()
	transport.MaxIdleConns = idleConnections
	transport.MaxIdleConnsPerHost = idleConnections
	cfg.Region = region
	cfg.HTTPClient = plainTransport{transport}
	// The callers retry. The SDK's retryer is not used, because it gives up when
	// its retry quota is spent.
	cfg.Retryer = func() aws.Retryer { return aws.NopRetryer{} }
	cfg.RetryMaxAttempts = 0
	if o.Identity.RoleARN != "" {
		cfg.Credentials = assumeRole(cfg, o.Identity, o.RoleTimeout)
	}
	return Session{cfg, transport}, nil
}

// S3 returns a client for S3. An empty endpoint or region leaves the session's in place.
func (s Session) S3(endpoint, region string) *s3.Client {
	return s3.NewFromConfig(s.Config, func(o *s3.Options) {
		o.Region = cmp.Or(region, o.Region)
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		PreferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
		// Servers other than AWS rarely have a host name for each bucket, or
		// support trailing checksums.
		if o.BaseEndpoint != nil {
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		}
	})
}

// PreferEndpoint turns the FIPS and dual-stack options off if an endpoint is
// set. They only select among AWS's host names, and the SDK rejects them
// together with an endpoint.
func PreferEndpoint(endpoint *string, fips *aws.FIPSEndpointState, dualStack *aws.DualStackEndpointState) {
	if endpoint != nil {
		*fips = aws.FIPSEndpointStateDisabled
		*dualStack = aws.DualStackEndpointStateDisabled
	}
}

// assumeRole returns a provider of the role's credentials. It calls STS with
// the credentials in cfg.
func assumeRole(cfg aws.Config, i Identity, timeout time.Duration) aws.CredentialsProvider {
	api := sts.NewFromConfig(cfg, func(o *sts.Options) {
		PreferEndpoint(o.BaseEndpoint, &o.EndpointOptions.UseFIPSEndpoint, &o.EndpointOptions.UseDualStackEndpoint)
	})
	role := stscreds.NewAssumeRoleProvider(api, i.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(i.RoleSessionName, defaultSessionName)
		if i.ExternalID != "" {
			o.ExternalID = aws.String(string(i.ExternalID))
		}
	})
	// The cache ignores the caller's deadline, and all callers wait for its one
	// request. So that request needs its own time-out.
	bounded := aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return role.Retrieve(ctx)
	})
	return aws.NewCredentialsCache(bounded, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = RenewalMargin })
}

// plainTransport sends the SDK's requests, and follows no redirect.
type plainTransport struct{ transport *http.Transport }

// Do hides the request body's WriteTo method. The SDK closes the body as soon
// as the reply begins. net/http may still be checking that it has sent
// everything. It would then get an error from WriteTo, and drop the connection
// together with the reply.
func (p plainTransport) Do(r *http.Request) (*http.Response, error) {
	if r.ContentLength > 0 {
		r.Body = struct{ io.ReadCloser }{r.Body}
	}
	return p.transport.RoundTrip(r)
}

// ExplainCredentials says why there are no credentials, and what to do. role is the ARN of the role to assume, if any.
func ExplainCredentials(err error, role string) string {
	if role != "" {
		return fmt.Sprintf(
			"the role %s could not be assumed (%s); check the credentials, that they have sts:AssumeRole, and the role's trust policy and external_id",
			role, RootCause(err))
	}
	return fmt.Sprintf(
		"no AWS credentials were found (%s); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role",
		RootCause(err))
}

// RootCause returns the text of the innermost error, which contains no port
// number or request id.
func RootCause(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Name + ": " + dns.Err
	}
	for {
		inner := errors.Unwrap(err)
		if inner == nil {
			return err.Error()
		}
		err = inner
	}
}
