// Package v1alpha1 defines kubeferry's custom resources, and every label, annotation and reason that it uses.
//
// +kubebuilder:object:generate=true
// +groupName=kubeferry.dev
package v1alpha1
