package cloudauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"kubeferry.dev/kubeferry/internal/format/kubeconfig"
)

const (
	eksClusterHeader = "x-k8s-aws-id"
	// fallbackRegion is the region of the global STS endpoint.
	fallbackRegion = "us-east-1"
	// roleSession names the operator in CloudTrail.
	roleSession = "kubeferry"
)

var errNoAWSIdentity = errors.New("the operator has no identity there; give its ServiceAccount an IAM role, through EKS Pod Identity or IRSA")

// fetchAWS signs a request for the caller's identity, which EKS sends on to STS to learn who is logging in.
func fetchAWS(ctx context.Context, login kubeconfig.CloudLogin) (token, error) {
	settings, err := awsSettings(ctx, login)
	if err != nil {
		return token{}, err
	}
	keys, err := awsKeys(ctx, settings, login.RoleARN)
	if err != nil {
		return token{}, err
	}
	settings.Credentials = credentials.StaticCredentialsProvider{Value: keys}
	signer := sts.NewPresignClient(sts.NewFromConfig(settings, sts.WithAPIOptions(
		smithyhttp.SetHeaderValue(eksClusterHeader, login.ClusterName),
		smithyhttp.SetHeaderValue("X-Amz-Expires", "60"),
	)))
	expires := time.Now().Add(kubeconfig.EKSTokenLifetime)
	signed, err := signer.PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return token{}, fmt.Errorf("no request to STS can be signed for region %s; check the region, and the operator's AWS settings", settings.Region)
	}
	if keys.CanExpire && keys.Expires.Before(expires) {
		expires = keys.Expires
	}
	return token{kubeconfig.EKSTokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(signed.URL)), expires}, nil
}

func awsSettings(ctx context.Context, login kubeconfig.CloudLogin) (aws.Config, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(login.Region),
		config.WithDefaultRegion(fallbackRegion),
		config.WithSharedConfigProfile(login.Profile),
		config.WithRetryMaxAttempts(1), // the caller backs off
		config.WithLogger(logging.Nop{}),
		// The client serves one fetch, and must leave no connection behind.
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })),
	)
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return settings, fmt.Errorf("the operator has no profile %q; mount an AWS config file that has it, and name the file in AWS_CONFIG_FILE", missing.Profile)
	}
	if err != nil {
		return settings, errors.New("the operator's AWS settings are unusable; check its AWS_ variables and the files that they name")
	}
	return settings, nil
}

// awsKeys returns the operator's own keys, or those of role if there is one.
func awsKeys(ctx context.Context, settings aws.Config, role string) (aws.Credentials, error) {
	keys, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		if refused := awsServiceError(err, "check that the operator's IAM role trusts its ServiceAccount"); refused != nil {
			return keys, refused
		}
		// The SDK's last resort is the node's metadata service, so not reaching that means having no identity.
		if call, ok := errors.AsType[*smithy.OperationError](err); ok && call.Service() == sts.ServiceID {
			return keys, errUnreachable
		}
		return keys, errNoAWSIdentity
	}
	if role == "" {
		return keys, nil
	}
	keys, err = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(settings), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = roleSession
	}).Retrieve(ctx)
	if err != nil {
		return keys, cmp.Or(awsServiceError(err, "let the operator's IAM role assume "+role), errUnreachable)
	}
	return keys, nil
}

// awsServiceError returns nil unless err is the answer of an AWS service.
func awsServiceError(err error, remedy string) error {
	reply, answered := errors.AsType[*smithyhttp.ResponseError](err)
	fault, named := errors.AsType[smithy.APIError](err)
	if !answered || !named {
		return nil
	}
	return serviceError(reply.HTTPStatusCode(), fault.ErrorCode(), remedy)
}
