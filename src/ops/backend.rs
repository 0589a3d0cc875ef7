//! Where, and in what number format, the operations run.

use anyhow::{Result, bail};
use candle_core::{DType, Device};
use fearless_simd::Level;
use serde::{Deserialize, Serialize};
use strum::{EnumMessage, VariantArray};

use super::cuda;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumMessage, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// The first GPU if this build can use one, else the CPU
    Auto,
    Cpu,
    /// The first GPU that CUDA_VISIBLE_DEVICES leaves
    Cuda,
}

/// The format of large matrix products, and on a GPU of the caches too. All else is `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumMessage, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// The default on a CPU
    Int8,
    /// The default on a GPU
    Bf16,
    F32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumMessage, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum Kernels {
    /// AVX-512 with VNNI: Ice Lake, Zen 4 and later
    Avx512,
    Avx2,
    /// NEON on Arm, SSE2 on x86
    Portable,
    /// The default on a GPU
    Cuda,
    /// Plain candle, on either device
    Candle,
}

impl Kernels {
    /// The fused kernels that this CPU can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [Self::Avx512, Self::Avx2, Self::Portable]
            .into_iter()
            .filter(|kernels| kernels.level().is_some())
    }

    fn level(self) -> Option<Level> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Level::new().as_avx512().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => Level::new().as_avx2().map(Level::Avx2),
            Self::Portable => Some(Level::baseline()),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Backend {
    device: Device,
    precision: Precision,
    kernels: Kernels,
    /// That of the CPU's fused kernels, if they are the ones chosen.
    pub(super) level: Option<Level>,
}

impl Backend {
    /// What is left `None` gets the fastest choice for the device.
    pub fn new(
        device: DeviceChoice,
        precision: Option<Precision>,
        kernels: Option<Kernels>,
    ) -> Result<Self> {
        let needs_cpu = precision == Some(Precision::Int8)
            || kernels.is_some_and(|kernels| !matches!(kernels, Kernels::Cuda | Kernels::Candle));
        let device = match device {
            DeviceChoice::Cuda => cuda::open()?,
            DeviceChoice::Auto if cfg!(feature = "cuda") && !needs_cpu => cuda::open()
                .unwrap_or_else(|error| {
                    tracing::warn!("running on the CPU: {error:#}");
                    Device::Cpu
                }),
            _ => Device::Cpu,
        };
        let on_gpu = !device.is_cpu();
        if on_gpu && needs_cpu {
            bail!("int8 and a CPU's kernels need --device cpu");
        }
        let kernels = kernels
            .or_else(|| Kernels::available().next().filter(|_| !on_gpu))
            .unwrap_or(Kernels::Cuda);
        let level = kernels.level();
        if !on_gpu && level.is_none() && kernels != Kernels::Candle {
            bail!("this CPU cannot run the {kernels:?} kernels; leave --kernels out");
        }
        let fastest = match level {
            Some(_) => Precision::Int8,
            None if on_gpu && cuda::has_bf16(&device) => Precision::Bf16,
            None => Precision::F32,
        };
        let precision = precision.unwrap_or(fastest);
        if precision != fastest && precision != Precision::F32 {
            bail!(
                "int8 needs the fused CPU kernels and bf16 needs an Ampere or later GPU; leave --precision out"
            );
        }
        Ok(Self { device, precision, kernels, level })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub fn kernels(&self) -> Kernels {
        self.kernels
    }

    /// The type of frozen weights that candle holds.
    pub fn weight_type(&self) -> DType {
        if self.precision == Precision::Bf16 { DType::BF16 } else { DType::F32 }
    }

    /// The type of cached keys and values.
    pub fn cache_type(&self) -> DType {
        if self.kernels == Kernels::Cuda { self.weight_type() } else { DType::F32 }
    }

    /// Tokens in one pass: what the caches of this pool's threads hold, or enough to keep a GPU busy.
    pub fn pass_tokens(&self) -> usize {
        if self.device.is_cpu() { 256 * rayon::current_num_threads() } else { 16_384 }
    }

    /// The same device and kernels in `f32`, for small layers whose rounding would show.
    pub fn exact(&self) -> Self {
        Self { precision: Precision::F32, ..self.clone() }
    }
}
